#include "fs/digest.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/units.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/vfs.h>
#include <unistd.h>

#define END_SIZE (4 * KIB)

uint64_t digest_finish(struct hasher *hasher)
{
    uint64_t digest;
    memcpy(&digest, hasher_finish(hasher).bytes, sizeof(digest));
    return digest | 1;
}

/* Stops early at the file's end. `other` may be NULL. */
static int add_range(struct hasher *hasher, struct hasher *other, int fd, uint64_t from,
                     uint64_t to)
{
    char block[128 * KIB];
    ssize_t count = sizeof(block);
    for (uint64_t at = from; at < to && count == sizeof(block); at += sizeof(block)) {
        if ((count = io_read_at(fd, block, MIN(to - at, sizeof(block)), at)) < 0)
            return -1;
        hasher_add(hasher, block, (size_t)count);
        if (other)
            hasher_add(other, block, (size_t)count);
    }
    return 0;
}

uint64_t digest_of_ends(const char *path, uint64_t length)
{
    uint64_t start = MIN(length, END_SIZE);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct hasher hasher;
    hasher_start(&hasher, DIGEST_ALGORITHM);
    bool is_read = fd >= 0 && add_range(&hasher, NULL, fd, 0, start) == 0 &&
                   add_range(&hasher, NULL, fd, MAX(start, length - start), length) == 0;
    uint64_t digest = digest_finish(&hasher);
    return is_read ? digest : 0;
}

struct digests digest_parts(const char *path, uint64_t from, uint64_t middle, uint64_t to)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct hasher both;
    struct hasher second;
    hasher_start(&both, DIGEST_ALGORITHM);
    hasher_start(&second, DIGEST_ALGORITHM);
    if (fd < 0 || add_range(&both, NULL, fd, from, middle) < 0)
        return (struct digests){0};
    struct hasher first = both; /* That of a CRC owns no memory. */
    if (add_range(&both, &second, fd, middle, to) < 0)
        return (struct digests){0};
    return (struct digests){digest_finish(&first), digest_finish(&second), digest_finish(&both)};
}

uint64_t digest_of(const char *path, bool is_link, uint64_t length)
{
    if (!is_link)
        return digest_parts(path, 0, length, length).both;
    char text[PATH_MAX];
    ssize_t count = readlink(path, text, sizeof(text));
    if (count < 0)
        return 0;
    struct hasher hasher;
    hasher_start(&hasher, DIGEST_ALGORITHM);
    hasher_add(&hasher, text, (size_t)count);
    return digest_finish(&hasher);
}

/* On a tmpfs, a page that was first read through a mapping is then written without a trace. */
bool digest_times_are_reliable(const char *directory)
{
    struct statfs system;
    return statfs(directory, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == BTRFS_SUPER_MAGIC);
}

bool digest_times_miss_writes(const char *path)
{
    struct statfs system;
    return statfs(path, &system) < 0 || system.f_type == TMPFS_MAGIC;
}

bool digest_time_is_settled(struct timespec changed, uint64_t settled)
{
    /* A file system that counts whole seconds could hide a change for the rest of this one. */
    changed.tv_sec += changed.tv_nsec == 0;
    return clock_to_nanoseconds(changed) <= settled;
}
