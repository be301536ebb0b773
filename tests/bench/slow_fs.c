/*
 * slow-fs DIRECTORY MOUNT_POINT [METER [direct]]
 * Shows DIRECTORY with 2 ms added to every operation, many of them at once, as NFS over a busy
 * network would. Only what copying needs is there. Mounts that are given the same METER, a file
 * that holds a `struct meter`, are like clients of one server: they share its rate and its count.
 * With `direct`, no read is served from the page cache.
 */
#define FUSE_USE_VERSION 31

#include <dirent.h>
#include <errno.h>
#include <fuse3/fuse.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define DELAY_MICROSECONDS 2000
#define NANOSECONDS 1000000000ULL

struct meter {
    _Atomic uint64_t bytes_per_second; /* 0 for no limit */
    _Atomic uint64_t bytes_read;
    _Atomic uint64_t busy_until; /* in nanoseconds of CLOCK_MONOTONIC */
};

static int root;
static int is_direct;
static struct meter *meter;

/* Counts the bytes, and waits until they and all those before them have had their time. */
static void pass_meter(uint64_t bytes)
{
    meter->bytes_read += bytes;
    uint64_t rate = meter->bytes_per_second;
    if (!rate)
        return;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t now = (uint64_t)time.tv_sec * NANOSECONDS + (uint64_t)time.tv_nsec;
    uint64_t before = meter->busy_until;
    uint64_t end;
    do
        end = MAX(before, now) + bytes * NANOSECONDS / rate;
    while (!atomic_compare_exchange_weak(&meter->busy_until, &before, end));
    usleep((useconds_t)((end - now) / 1000));
}

static int slowly(long result)
{
    int outcome = result < 0 ? -errno : (int)result;
    usleep(DELAY_MICROSECONDS);
    return outcome;
}

static const char *inside(const char *path)
{
    return path[1] ? path + 1 : ".";
}

static int on_getattr(const char *path, struct stat *status, struct fuse_file_info *file)
{
    return slowly(file ? fstat((int)file->fh, status)
                       : fstatat(root, inside(path), status, AT_SYMLINK_NOFOLLOW));
}

static int on_readdir(const char *path, void *buffer, fuse_fill_dir_t fill, off_t offset,
                      struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
    (void)offset, (void)file, (void)flags;
    DIR *listing = fdopendir(openat(root, inside(path), O_RDONLY | O_DIRECTORY));
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        fill(buffer, entry->d_name,
             &(struct stat){.st_ino = entry->d_ino, .st_mode = (mode_t)DTTOIF(entry->d_type)}, 0,
             0);
    return slowly(listing ? closedir(listing) : -1);
}

static int on_create(const char *path, mode_t mode, struct fuse_file_info *file)
{
    int fd = slowly(openat(root, inside(path), file->flags, mode));
    file->fh = (uint64_t)fd;
    return fd < 0 ? fd : 0;
}

static int on_open(const char *path, struct fuse_file_info *file)
{
    return on_create(path, 0, file);
}

static int on_read(const char *path, char *bytes, size_t length, off_t offset,
                   struct fuse_file_info *file)
{
    (void)path;
    int count = slowly(pread((int)file->fh, bytes, length, offset));
    if (meter && count > 0)
        pass_meter((uint64_t)count);
    return count;
}

static int on_write(const char *path, const char *bytes, size_t length, off_t offset,
                    struct fuse_file_info *file)
{
    (void)path;
    return slowly(pwrite((int)file->fh, bytes, length, offset));
}

static int on_fsync(const char *path, int data_only, struct fuse_file_info *file)
{
    (void)path, (void)data_only, (void)file;
    return slowly(0);
}

static int on_release(const char *path, struct fuse_file_info *file)
{
    (void)path;
    return close((int)file->fh);
}

static int on_mkdir(const char *path, mode_t mode)
{
    return slowly(mkdirat(root, inside(path), mode));
}

static int on_rename(const char *from, const char *to, unsigned flags)
{
    return slowly(renameat2(root, inside(from), root, inside(to), flags));
}

static int on_chmod(const char *path, mode_t mode, struct fuse_file_info *file)
{
    (void)file;
    return slowly(fchmodat(root, inside(path), mode, 0));
}

static int on_utimens(const char *path, const struct timespec times[2], struct fuse_file_info *file)
{
    (void)file;
    return slowly(utimensat(root, inside(path), times, AT_SYMLINK_NOFOLLOW));
}

/* The kernel would otherwise have only 12 reads under way at once. */
static void *on_init(struct fuse_conn_info *connection, struct fuse_config *config)
{
    config->use_ino = meter != NULL; /* A file has the same number on all clients, as on NFS. */
    config->direct_io = is_direct;
    connection->max_background = connection->congestion_threshold = 1024;
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct fuse_operations OPERATIONS = {.init = on_init,
                                                      .getattr = on_getattr,
                                                      .readdir = on_readdir,
                                                      .create = on_create,
                                                      .open = on_open,
                                                      .read = on_read,
                                                      .write = on_write,
                                                      .fsync = on_fsync,
                                                      .fsyncdir = on_fsync,
                                                      .release = on_release,
                                                      .mkdir = on_mkdir,
                                                      .rename = on_rename,
                                                      .chmod = on_chmod,
                                                      .utimens = on_utimens};
    if (argc < 3 || argc > 5 || (root = open(argv[1], O_PATH | O_DIRECTORY)) < 0)
        return EXIT_FAILURE;
    is_direct = argc == 5;
    if (argc >= 4)
        meter = mmap(NULL, sizeof(*meter), PROT_READ | PROT_WRITE, MAP_SHARED,
                     open(argv[3], O_RDWR), 0);
    if (meter == MAP_FAILED)
        return EXIT_FAILURE;
    char *options[] = {argv[0], "-f", "-o", "allow_other,max_threads=512,max_idle_threads=512",
                       argv[2]};
    return fuse_main(sizeof(options) / sizeof(*options), options, &OPERATIONS, NULL);
}
