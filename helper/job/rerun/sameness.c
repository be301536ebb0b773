#include "job/rerun/sameness.h"

#include "common/clock.h"
#include "common/io.h"
#include "engine/transfer/range_checksum.h"
#include "fs/digest.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

static uint64_t hash_status(const struct stat *status)
{
    uint64_t changed = clock_to_nanoseconds(status->st_ctim);
    return text_hash(&changed, sizeof(changed), entry_hash_written(status)) | 1;
}

uint64_t sameness_of_source(const struct route *route, const struct entry *entry, uint64_t began)
{
    if (route->source.scheme == SCHEME_FILE)
        return digest_time_is_settled(entry->status.st_ctim, began) ? hash_status(&entry->status)
                                                                    : 0;
    /* A listing may leave out the quotes that a reply has. */
    const char *version = entry->version ?: "";
    version += *version == '"';
    size_t length = strlen(version) - text_ends(version, "\"");
    return length ? text_hash(version, length, entry->size) | 1 : 0;
}

uint64_t sameness_of_new_copy(const struct entry *entry)
{
    struct stat status;
    return lstat(entry->target, &status) == 0 && entry_hash_written(&status) == entry->written
               ? hash_status(&status)
               : 0;
}

/* NFS asks its server when a file is opened, and otherwise may hide another machine's write. */
static int open_afresh(const char *path, int flags, struct stat *status)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | flags);
    if (fd >= 0 && (fstat(fd, status) < 0 || !S_ISREG(status->st_mode)))
        io_close(&fd);
    return fd;
}

static int open_same_source(const struct entry *entry)
{
    struct stat status;
    int fd = open_afresh(entry->source, 0, &status);
    if (fd >= 0 && hash_status(&status) != hash_status(&entry->status))
        io_close(&fd);
    return fd;
}

uint64_t sameness_of_old_copy(const struct route *route, const struct entry *entry)
{
    struct stat status;
    AUTO_CLOSE int copy = open_afresh(entry->target, O_NOFOLLOW, &status);
    if (copy < 0)
        return 0;
    if (route->source.scheme == SCHEME_FILE) {
        AUTO_CLOSE int source = open_same_source(entry);
        if (source < 0 || (digest_times_miss_writes(entry->source) &&
                           digest_of(entry->source, false, DIGEST_WHOLE) !=
                               digest_of(entry->target, false, DIGEST_WHOLE)))
            return 0;
    }
    return hash_status(&status);
}

bool sameness_of_object(const struct entry *entry, const struct object *object)
{
    /* Some servers keep our metadata when the content is replaced. */
    const struct checksum *expected =
        object->etag_md5.algorithm ? &object->etag_md5 : &object->checksum;
    AUTO_CLOSE int fd = open_same_source(entry);
    if (fd < 0 || object->size != entry->size)
        return false;
    if (!expected->algorithm)
        return true;
    uint64_t step = expected->parts ? object->part_size : entry->size;
    size_t count = MAX(expected->parts, 1);
    if (expected->parts && (step == 0 || howmany(entry->size, step) != count))
        return false;
    AUTO_FREE struct checksum *pieces = memory_new(count * sizeof(*pieces));
    for (size_t i = 0; i < count; i++)
        if (range_checksum(pool_current_owner(), expected->algorithm,
                           &(struct payload){NULL, fd, i * step, MIN(step, entry->size - i * step)},
                           NULL, &pieces[i]) < 0)
            return false;
    return checksum_matches(expected, pieces, count);
}
