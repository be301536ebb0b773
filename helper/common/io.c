#include "common/io.h"

#include "common/path.h"

#include "common/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int io_write(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));
        if (count < 0)
            return -1;
        done += (size_t)count;
    }
    return 0;
}

int io_write_at(int fd, const void *bytes, size_t length, uint64_t offset)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)bytes + done, length - done, (off_t)(offset + done)));
        if (count < 0)
            return -1;
        done += (size_t)count;
    }
    return 0;
}

ssize_t io_read_at(int fd, void *bytes, size_t length, uint64_t offset)
{
    size_t done = 0;
    while (done < length) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pread(fd, (char *)bytes + done, length - done, (off_t)(offset + done)));
        if (count < 0)
            return -1;
        if (count == 0)
            break;
        done += (size_t)count;
    }
    return (ssize_t)done;
}

int io_read_all(int fd, size_t limit, struct buffer *into)
{
    char block[16384];
    ssize_t count;
    while ((count = TEMP_FAILURE_RETRY(read(fd, block, sizeof(block)))) > 0) {
        if (into->length + (size_t)count > limit) {
            errno = EFBIG;
            return -1;
        }
        buffer_add(into, block, (size_t)count);
    }
    buffer_add(into, "", 0);
    return (int)count;
}

static int read_opened(int fd, const char *path, size_t limit, struct buffer *into,
                       struct error *error)
{
    if (fd >= 0 && io_read_all(fd, limit, into) == 0)
        return 0;
    return errno == EFBIG ? error_set(error, "cannot read %s: it is larger than %s", path,
                                      units_size(limit).text)
                          : error_system(error, "cannot read %s", path);
}

int io_read_file(const char *path, size_t limit, struct buffer *into, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read_opened(fd, path, limit, into, error);
}

int io_read_regular_file(const char *path, size_t limit, struct buffer *into, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, "%s is not a regular file", path);
    return read_opened(fd, path, limit, into, error);
}

static int save_file(const char *path, const void *bytes, size_t length, bool syncs,
                     struct error *error)
{
    AUTO_FREE char *temporary = text_format("%s.new", path);
    AUTO_CLOSE int fd =
        open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && io_write(fd, bytes, length) == 0 && (!syncs || fsync(fd) == 0) &&
        rename(temporary, path) == 0)
        return 0;
    error_system(error, "cannot write %s", path);
    unlink(temporary);
    return -1;
}

int io_save_file(const char *path, const void *bytes, size_t length, struct error *error)
{
    return save_file(path, bytes, length, false, error);
}

int io_save_file_synced(const char *path, const void *bytes, size_t length, struct error *error)
{
    if (save_file(path, bytes, length, true, error) < 0)
        return -1;
    AUTO_FREE char *parent = path_parent(path);
    AUTO_CLOSE int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || (fsync(fd) < 0 && errno != EINVAL)
               ? error_system(error, "cannot sync %s", parent)
               : 0;
}

void io_list_directory(const char *path, struct strings *names)
{
    DIR *listing = opendir(path);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (*entry->d_name != '.')
            strings_add(names, entry->d_name);
    if (listing)
        closedir(listing);
}

void io_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

void io_close_from(int first)
{
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
    DIR *listing = opendir("/proc/self/fd"); /* before Linux 5.9 */
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        uint64_t number;
        int fd = text_to_number(entry->d_name, &number) ? (int)number : -1;
        if (fd >= first && fd != dirfd(listing))
            close(fd);
    }
    closedir(listing);
}
