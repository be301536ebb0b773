#include "engine/move/copy.h"

#include "common/io.h"
#include "engine/target/atomic_write.h"
#include "engine/target/target_tree.h"
#include "engine/target/unfinished.h"
#include "engine/transfer/item_space.h"
#include "engine/transfer/parts.h"
#include "engine/transfer/range_checksum.h"
#include "fs/digest.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define SECTOR_SIZE 512
#define KERNEL_COPY_STEP (8 * MIB)
#define SMALLEST_HOLE (4 * KIB)

struct copy {
    struct parts parts;
    struct item *item;
    int from;
    int to;
    char *session;
    bool may_hold_others; /* other bytes, where the source has holes */
};

static bool has_holes(const struct stat *status)
{
    return status->st_blocks * SECTOR_SIZE < status->st_size;
}

static void note_written(const struct copy *copy, uint64_t offset, uint64_t length)
{
    item_filled(copy->item, length);
    if (copy->item->peers)
        copy->item->peers->wrote(copy->item, offset, length);
}

/* Bytes that pass through our memory, rather than the kernel's alone. */
struct passing {
    struct hasher hasher;
    uint64_t length;
};

/* `passing` may be NULL. */
static int copy_bytes(const struct copy *copy, uint64_t offset, uint64_t end,
                      struct passing *passing, struct error *error)
{
    const struct entry *entry = &copy->item->entry;
    /* The kernel can share extents or copy on the server. Where it cannot, it says so at once. */
    struct engine *engine = copy->item->active->engine;
    while (end - offset > BLOCK_SIZE && !engine->settings->max_bandwidth) {
        ssize_t count =
            copy_file_range(copy->from, &(off_t){(off_t)offset}, copy->to, &(off_t){(off_t)offset},
                            MIN(end - offset, KERNEL_COPY_STEP), 0);
        if (count <= 0)
            break;
        note_written(copy, offset, (uint64_t)count);
        offset += (uint64_t)count;
    }
    struct range_reader reader = item_range_reader(copy->item, copy->from);
    AUTO_FREE char *block = block_new(end - offset);
    for (size_t length; (length = MIN(end - offset, BLOCK_SIZE)) > 0; offset += length) {
        if (range_reader_read(&reader, offset, length, block, error) < 0)
            return -1;
        if (io_write_at(copy->to, block, length, offset) < 0)
            return error_system(error, "cannot write %s", entry->target);
        note_written(copy, offset, length);
        if (passing) {
            hasher_add(&passing->hasher, block, length);
            passing->length += length;
        }
    }
    return 0;
}

/* A peer sends a file's holes as zeros. */
static int take_from_peer(struct parts *parts, uint64_t offset, const char *bytes, size_t length,
                          struct error *error)
{
    static const char ZEROS[SMALLEST_HOLE];
    const struct copy *copy = (struct copy *)parts;
    bool keeps_holes = has_holes(&copy->item->entry.status);
    for (size_t start = 0, end = 0; start < length; start = end += SMALLEST_HOLE) {
        while (end < length &&
               (!keeps_holes || memcmp(bytes + end, ZEROS, MIN(length - end, SMALLEST_HOLE)) != 0))
            end = MIN(end + SMALLEST_HOLE, length);
        if (io_write_at(copy->to, bytes + start, end - start, offset + start) < 0)
            return error_system(error, "cannot write %s", copy->item->entry.target);
        item_filled(copy->item, end - start);
    }
    return 0;
}

static int copy_range(const struct copy *copy, uint64_t offset, uint64_t end,
                      struct passing *passing, struct error *error)
{
    while (has_holes(&copy->item->entry.status) && offset < end) {
        off_t data = lseek(copy->from, (off_t)offset, SEEK_DATA);
        if ((data < 0 && errno == ENXIO) || data >= (off_t)end)
            return 0;
        off_t hole = data < 0 ? -1 : lseek(copy->from, data, SEEK_HOLE);
        if (hole <= data)
            break;
        offset = MIN((uint64_t)hole, end);
        if (copy_bytes(copy, (uint64_t)data, offset, passing, error) < 0)
            return -1;
    }
    return copy_bytes(copy, offset, end, passing, error);
}

/* Whether the source still begins with what was copied, and has merely become longer. */
static bool has_only_grown(const struct copy *copy)
{
    const struct entry *entry = &copy->item->entry;
    struct stat now;
    if (fstat(copy->from, &now) < 0 || now.st_ino != entry->status.st_ino ||
        now.st_size <= entry->status.st_size)
        return false;
    AUTO_FREE char *original = block_new(entry->size);
    AUTO_FREE char *copied = block_new(entry->size);
    for (uint64_t offset = 0; offset < entry->size; offset += BLOCK_SIZE) {
        size_t length = MIN(entry->size - offset, BLOCK_SIZE);
        if (io_read_at(copy->from, original, length, offset) != (ssize_t)length ||
            io_read_at(copy->to, copied, length, offset) != (ssize_t)length ||
            memcmp(original, copied, length) != 0)
            return false;
    }
    return true;
}

static int check_source(const struct copy *copy, struct error *error)
{
    const struct item *item = copy->item;
    if (item->peer_copy || item_check_source(item, copy->from, error) == 0)
        return 0;
    if (!item->active->transfer->tolerate_growth || !has_only_grown(copy))
        return -1;
    item->active->engine->note("%s is still growing; copied its first %s", item->entry.source,
                               units_size(item->entry.size).text);
    return 0;
}

static void conclude(struct copy *copy, const struct error *failure)
{
    struct error error;
    const struct stat *status = &copy->item->entry.status;
    if (!failure && check_source(copy, &error) < 0)
        failure = &error;
    io_close(&copy->from);
    if (failure) {
        io_close(&copy->to);
        item_failed(copy->item, failure);
    } else if (copy->item->active->transfer->lane == LANE_AHEAD) {
        io_close(&copy->to);
        item_landed(copy->item);
    } else {
        if (copy->item->peers)
            copy->item->peers->completed(copy->item, NULL);
        atomic_write_commit(copy->item, copy->to,
                            (struct timespec[]){status->st_atim, status->st_mtim});
    }
}

static int open_files(struct copy *copy, struct error *error)
{
    struct item *item = copy->item;
    if ((!item->peer_copy && (copy->from = item_open_source(item, error)) < 0) ||
        (copy->to = copy->session ? unfinished_open(item, copy->session, error)
                                  : atomic_write_open(item, error)) < 0)
        return -1;
    if ((item->is_large || has_holes(&item->entry.status)) &&
        ftruncate(copy->to, (off_t)item->entry.size) < 0)
        return error_system(error, "cannot write %s", item->entry.target);
    return 0;
}

static int move_part(struct parts *parts, const struct part *part, struct error *error)
{
    struct copy *copy = (struct copy *)parts;
    struct passing passing = {0};
    bool fills_holes =
        copy->may_hold_others && fallocate(copy->to, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                           (off_t)part->offset, (off_t)part->length) < 0;
    hasher_start(&passing.hasher,
                 copy->item->active->transfer->may_be_rerun ? UNFINISHED_CHECKSUM : CHECKSUM_NONE);
    int result =
        part->arrived < part->length
            ? (fills_holes ? copy_bytes : copy_range)(copy, part->offset + part->arrived,
                                                      part->offset + part->length, &passing, error)
            : 0;
    struct checksum checksum = hasher_finish(&passing.hasher);
    if (result < 0)
        return -1;
    if (passing.length == part->length)
        parts_remember_checksum(parts, part, &checksum);
    if (copy->item->active->transfer->scratch)
        return 0;
    /* Only a part that is known to have arrived may be skipped on resuming. */
    if (fdatasync(copy->to) < 0 && errno != EINVAL)
        return error_system(error, "cannot write %s", copy->item->entry.target);
    parts->receipts[part->index] = text_copy("synced");
    return 0;
}

static bool equals_source(const struct copy *copy, const struct part *part)
{
    struct checksum sums[2];
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        if (range_checksum(
                copy->item->active, UNFINISHED_CHECKSUM,
                &(struct payload){NULL, i ? copy->to : copy->from, part->offset, part->length},
                NULL, &sums[i]) < 0)
            return false;
    return checksum_matches(&sums[0], &sums[1], 1);
}

/* What the kernel copied has no checksum, since that would have slowed it down. */
static bool take_over_part(struct parts *parts, const struct part *part)
{
    struct copy *copy = (struct copy *)parts;
    int matches = digest_times_miss_writes(copy->item->entry.source)
                      ? -1
                      : parts_match_checksum(parts, part, copy->to, UNFINISHED_CHECKSUM);
    if (matches < 0)
        matches = equals_source(copy, part);
    return matches;
}

static void end_parts(struct parts *parts, const struct error *failure, bool resumable)
{
    struct copy *copy = (struct copy *)parts;
    if (resumable)
        text_replace(&copy->item->temporary, NULL);
    conclude(copy, failure);
    parts_free(parts);
    free(copy->session);
    free(copy);
}

/* Takes over `session`, which may be NULL. */
static void copy_in_parts(struct item *item, char *session)
{
    static const struct parts_method METHOD = {move_part, end_parts, take_from_peer,
                                               take_over_part};
    struct copy *copy = memory_new(sizeof(*copy));
    *copy = (struct copy){.item = item, .to = -1, .session = session};
    copy->may_hold_others =
        session && item->active->transfer->may_be_rerun && has_holes(&item->entry.status);
    parts_init(&copy->parts, item, &METHOD, parts_choose_size(item->entry.size));
    /* No later try need come by, so the file is noted before it exists, in case we are killed. */
    if (!session && item->active->transfer->lane == LANE_AHEAD) {
        AUTO_FREE char *name = atomic_write_name_ahead(item);
        AUTO_FREE char *announced = unfinished_session(name);
        parts_remember_session(item, announced);
    }
    struct error error;
    if (open_files(copy, &error) < 0) {
        end_parts(&copy->parts, &error, false);
        return;
    }
    if (!copy->session)
        copy->session = unfinished_begin(item);
    parts_start(&copy->parts, copy->session);
}

/* Whoever follows a log at its target keeps the same file. Returns false if it has done nothing. */
static bool append(struct item *item)
{
    struct transfer *transfer = item->active->transfer;
    const struct entry *entry = &item->entry;
    uint64_t offset = transfer->hooks && transfer->hooks->appends_from
                          ? transfer->hooks->appends_from(transfer, entry)
                          : 0;
    struct copy copy = {.item = item,
                        .to = offset ? open(entry->target, O_WRONLY | O_NOFOLLOW | O_CLOEXEC) : -1};
    if (copy.to < 0)
        return false;
    struct error error;
    int result = (copy.from = item_open_source(item, &error)) < 0
                     ? -1
                     : copy_bytes(&copy, offset, entry->size, NULL, &error);
    if (result == 0)
        result = item_check_source(item, copy.from, &error);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, entry->status.st_mtim};
    if (result == 0 && (unless_unsupported(futimens(copy.to, times)) < 0 ||
                        unless_unsupported(fsync(copy.to)) < 0))
        result = error_system(&error, "cannot write %s", entry->target);
    if (result < 0 && ftruncate(copy.to, (off_t)offset) < 0)
        error_append(&error, "; its end may be wrong");
    io_close(&copy.from);
    io_close(&copy.to);
    if (result < 0) {
        item_failed(item, &error);
        return true;
    }
    item_landed(item);
    transfer->tally.bytes -= offset;
    return true;
}

void copy_item(struct item *item)
{
    if (append(item))
        return;
    char *session = parts_recall_session(item);
    item->is_large |= session || item->active->transfer->lane == LANE_AHEAD;
    if (item->is_large) {
        copy_in_parts(item, session);
        return;
    }
    struct copy copy = {.item = item, .from = -1, .to = -1};
    struct error error;
    int result = open_files(&copy, &error);
    if (result == 0)
        result = item->peer_copy ? take_from_peer(&copy.parts, 0, item->peer_copy->bytes,
                                                  item->entry.size, &error)
                                 : copy_range(&copy, 0, item->entry.size, NULL, &error);
    conclude(&copy, result == 0 ? NULL : &error);
}
