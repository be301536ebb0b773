#include "engine/move/download.h"

#include "common/io.h"
#include "engine/move/verifier.h"
#include "engine/source/listing.h"
#include "engine/target/atomic_write.h"
#include "engine/target/target_tree.h"
#include "engine/transfer/item_space.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct download {
    struct parts parts;
    struct item *item;
    struct object object;
    struct verifier *verifier;
    int fd;
    pthread_mutex_t writing;
    bool skipped;
    bool needs_ranges;
    bool asks_cache; /* now that its version is known */
};

/* Gathers the small pieces that TLS delivers into writes of a useful size. */
struct reception {
    struct download *download;
    uint64_t start;
    uint64_t length; /* of a range; else 0 */
    uint64_t written;
    struct hasher hasher;
    char *block;
    size_t room;
    size_t filled;
};

/* A local disk takes one write to a file at a time, and the other writers would spin meanwhile. */
static int write_block(struct download *download, const char *block, size_t length, uint64_t offset)
{
    bool takes_turns = target_tree_is_local(download->item->active);
    if (takes_turns)
        pthread_mutex_lock(&download->writing);
    int result = io_write_at(download->fd, block, length, offset);
    if (takes_turns)
        pthread_mutex_unlock(&download->writing);
    return result;
}

static int flush(struct reception *reception, struct error *error)
{
    struct download *download = reception->download;
    struct item *item = download->item;
    uint64_t offset = reception->start + reception->written;
    if (download->object.size_is_unknown &&
        item_reserve(item, offset + reception->filled, error) < 0)
        return -1;
    if (write_block(download, reception->block, reception->filled, offset) < 0)
        return error_system(error, "cannot write %s", item->entry.target);
    if (download->verifier)
        verifier_feed(download->verifier, offset, reception->block, reception->filled);
    else
        hasher_add(&reception->hasher, reception->block, reception->filled);
    item_filled(item, reception->filled);
    reception->written += reception->filled;
    reception->filled = 0;
    return 0;
}

static int receive(void *context, const char *bytes, size_t length, struct error *error)
{
    struct reception *reception = context;
    if (reception->length > 0 &&
        reception->written + reception->filled + length > reception->length)
        return error_set(error, "the server sent more than was asked for");
    for (size_t taken; length > 0; bytes += taken, length -= taken) {
        taken = MIN(length, reception->room - reception->filled);
        memcpy(reception->block + reception->filled, bytes, taken);
        reception->filled += taken;
        if (reception->filled == reception->room && flush(reception, error) < 0)
            return -1;
    }
    return 0;
}

/* Now that the object is known: asks whether it is wanted, and opens its file. */
static int accept_object(struct download *download, struct error *error)
{
    struct item *item = download->item;
    download->asks_cache = item_is_cached(item) && !item->entry.version;
    if (item_learn_version(item, &download->object, error) < 0)
        return -1;
    enum admission admission = item_admit(item, error);
    download->skipped = admission == ADMIT_SKIP;
    download->needs_ranges = admission == ADMIT_MOVE && !item->is_large &&
                             !download->object.only_whole &&
                             (item->entry.size > LARGE_FILE || item->entry.in_parts);
    download->asks_cache &= admission == ADMIT_MOVE;
    if (download->skipped || download->needs_ranges || download->asks_cache)
        return error_set(error, "not read whole");
    if (admission == ADMIT_FAIL || item_reserve(item, item->entry.size, error) < 0)
        return -1;
    io_close(&download->fd);
    item_discard(item);
    download->fd = atomic_write_open(item, false, error);
    return download->fd < 0 ? -1 : 0;
}

static int begin_range(void *context, const struct object *object, struct error *error)
{
    (void)error;
    struct reception *reception = context;
    reception->room = object->size_is_unknown ? BLOCK_SIZE : MIN(object->size + 1, BLOCK_SIZE);
    text_replace(&reception->block, block_new(reception->room));
    return 0;
}

static int begin_whole(void *context, const struct object *object, struct error *error)
{
    struct reception *reception = context;
    reception->download->object = *object;
    hasher_start(&reception->hasher, object->checksum.algorithm);
    return accept_object(reception->download, error) < 0 ? -1 : begin_range(context, object, error);
}

/* One try at the whole object or at `range`, which shrinks to what a broken try has left to do. */
static int fetch(struct download *download, struct part *range, struct call *call)
{
    struct store *store = download->item->active->store;
    const struct object *object = &download->object;
    struct read_request read = {.key = download->item->entry.source};
    if (range)
        read = (struct read_request){read.key, object->version, range->offset, range->length};
    struct reception reception = {
        .download = download, .start = read.offset, .length = read.length};
    struct receiver receiver = {range ? begin_range : begin_whole, receive, &reception};
    int result = store->operations->get(store, &read, &receiver, call);
    if (result == 0)
        result = flush(&reception, &call->error);
    free(reception.block);
    struct checksum actual = hasher_finish(&reception.hasher);
    if (range) {
        /* What has been hashed is never written again. */
        range->offset += reception.written;
        range->length -= reception.written;
        if (range->length == 0 && (result == 0 || call->error.kind == ERROR_TRANSIENT))
            return 0;
    }
    if (result < 0)
        return -1;
    if (object->size_is_unknown)
        download->item->entry.size = reception.written;
    else if (range || reception.written != object->size)
        return error_set_kind(&call->error, ERROR_TRANSIENT, "the reply has the wrong length");
    if (!checksum_matches(&object->checksum, &actual, 1))
        return error_set_kind(&call->error, ERROR_TRANSIENT, "%s checksum mismatch",
                              checksum_name(actual.algorithm));
    return 0;
}

static void conclude(struct download *download, const struct error *failure)
{
    struct item *item = download->item;
    struct active_transfer *active = item->active;
    if (!failure) {
        struct timespec modified = {download->object.modified,
                                    download->object.modified ? 0 : UTIME_OMIT};
        atomic_write_commit(item, download->fd,
                            (struct timespec[]){{.tv_nsec = UTIME_OMIT}, modified});
        return;
    }
    io_close(&download->fd);
    if (download->skipped) {
        item_free(item);
    } else if (download->needs_ranges) {
        item_submit_as_large(item);
    } else if (download->asks_cache) {
        item_submit(item);
    } else if (!active->source_exists &&
               (failure->kind == ERROR_ABSENT || failure->kind == ERROR_DENIED)) {
        item_free(item);
        listing_prefix(active, failure);
    } else {
        item_failed(item, failure);
    }
}

static int fetch_range(struct parts *parts, const struct part *range, struct error *error)
{
    struct download *download = (struct download *)parts;
    struct retry retry;
    retry_init_in_flow(&retry, download->item->active, "download", download->item->entry.source);
    struct part rest = *range;
    if (rest.length > 0 && RETRYING(retry, fetch(download, &rest, &retry.call)) < 0) {
        *error = retry.call.error;
        return -1;
    }
    /* Writing out as we go leaves little for the final sync. */
    if (!download->item->active->transfer->scratch)
        sync_file_range(download->fd, (off_t)range->offset, (off_t)range->length,
                        SYNC_FILE_RANGE_WRITE);
    return verifier_range_arrived(download->verifier, range, error);
}

static void end_ranges(struct parts *parts, const struct error *failure, bool resumable)
{
    (void)resumable;
    struct download *download = (struct download *)parts;
    struct error error;
    if (!failure && verifier_conclude(download->verifier, &error) < 0)
        failure = &error;
    verifier_free(download->verifier);
    conclude(download, failure);
    parts_free(parts);
    free(download);
}

static int prepare_ranges(struct download *download, struct error *error)
{
    static const struct parts_method METHOD = {fetch_range, end_ranges};
    struct item *item = download->item;
    if (item->entry.size == 0 || fallocate(download->fd, 0, 0, (off_t)item->entry.size) == 0)
        item_filled(item, item->entry.size);
    else if (errno != EOPNOTSUPP)
        return error_system(error, "cannot write %s", item->entry.target);
    parts_init(&download->parts, item, &METHOD, parts_choose_size(item->entry.size));
    download->verifier = verifier_new(&download->parts, &download->object, download->fd, error);
    return download->verifier ? 0 : -1;
}

static int look_first(struct download *download, struct call *call)
{
    struct store *store = download->item->active->store;
    if (store->operations->stat(store, download->item->entry.source, &download->object, call) < 0)
        return -1;
    return accept_object(download, &call->error);
}

void download_item(struct item *item)
{
    struct retry retry;
    retry_init_in_flow(&retry, item->active, "download", item->entry.source);
    struct download *download = memory_new(sizeof(*download));
    *download = (struct download){.item = item, .fd = -1, .writing = PTHREAD_MUTEX_INITIALIZER};
    bool looks_first = item->is_large || (item_is_cached(item) && !item->entry.version) ||
                       item->active->transfer->mode != TRANSFER_MOVE;
    int result = looks_first ? RETRYING(retry, look_first(download, &retry.call)) : 0;
    if (result == 0 && (!looks_first || download->object.only_whole)) {
        result = RETRYING(retry, fetch(download, NULL, &retry.call));
    } else if (result == 0 && (result = prepare_ranges(download, &retry.call.error)) == 0) {
        parts_start(&download->parts, NULL);
        return;
    }
    conclude(download, result < 0 ? &retry.call.error : NULL);
    parts_free(&download->parts);
    free(download);
}

int download_describe(struct item *item, struct object *object, struct error *error)
{
    struct store *store = item->active->store;
    struct retry retry;
    retry_init_in_flow(&retry, item->active, "download", item->entry.source);
    if (RETRYING(retry, store->operations->stat(store, item->entry.source, object, &retry.call)) ==
        0)
        return item_learn_version(item, object, error);
    *error = retry.call.error;
    return -1;
}
