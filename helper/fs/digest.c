#include "fs/digest.h"

#include "common/io.h"
#include "common/units.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/vfs.h>
#include <unistd.h>

uint64_t digest_finish(struct hasher *hasher)
{
    uint64_t digest;
    memcpy(&digest, hasher_finish(hasher).bytes, sizeof(digest));
    return digest | 1;
}

uint64_t digest_of(const char *path, bool is_link, uint64_t length)
{
    char block[128 * KIB];
    struct hasher hasher;
    hasher_start(&hasher, DIGEST_ALGORITHM);
    ssize_t count = is_link ? readlink(path, block, PATH_MAX) : (ssize_t)sizeof(block);
    if (is_link && count > 0)
        hasher_add(&hasher, block, (size_t)count);

    AUTO_CLOSE int fd = is_link ? -1 : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (!is_link && fd < 0)
        return 0;
    for (uint64_t at = 0; !is_link && count == sizeof(block); at += sizeof(block))
        if ((count = io_read_at(fd, block, MIN(length - at, sizeof(block)), at)) > 0)
            hasher_add(&hasher, block, (size_t)count);
    return count < 0 ? 0 : digest_finish(&hasher);
}

/* On a tmpfs, a page that was first read through a mapping is then written without a trace. */
bool digest_times_are_reliable(const char *directory)
{
    struct statfs system;
    return statfs(directory, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == BTRFS_SUPER_MAGIC);
}

/*
 * The kernel refuses a read lease on such a file. Should a writer come in the moment that we hold
 * one, the signal is a harmless one and goes to this thread alone.
 */
bool digest_may_have_writer(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 || fcntl(fd, F_SETSIG, SIGURG) < 0 ||
           fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()}) < 0 ||
           fcntl(fd, F_SETLEASE, F_RDLCK) < 0 || fcntl(fd, F_SETLEASE, F_UNLCK) < 0;
}
