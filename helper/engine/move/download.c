#include "engine/move/download.h"

#include "common/io.h"
#include "engine/move/verifier.h"
#include "engine/source/listing.h"
#include "engine/target/atomic_write.h"
#include "engine/target/target_tree.h"
#include "engine/target/unfinished.h"
#include "engine/transfer/item_space.h"
#include "engine/workers/shared_hasher.h"
#include "stores/web/web_page.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>

#define TRIES_TO_RESUME 3

/* What follows once the store has described the object. */
enum next_step {
    STEP_RECEIVE,
    STEP_SKIP,
    STEP_QUEUE_AS_LARGE,
    STEP_QUEUE_AGAIN, /* to ask the cache now that its version is known, or the source */
};

struct download {
    struct parts parts;
    struct item *item;
    struct object object;
    enum next_step next;
    int fd;
    pthread_mutex_t writing;
    struct verifier *verifier; /* these two are for ranges */
    char *session;
    struct shared_hasher hasher; /* the rest is for an object that comes whole */
    struct block_buffer buffer;
    bool has_resumed;
    bool never_resumes;
};

static int write_block(void *context, uint64_t offset, const char *bytes, size_t length,
                       struct error *error)
{
    struct download *download = context;
    struct item *item = download->item;
    if (download->object.size_is_unknown && item_reserve(item, offset + length, error) < 0)
        return -1;
    /* A local disk takes one write to a file at a time, and other threads would spin meanwhile. */
    bool locks = target_tree_is_local(item->active);
    if (locks)
        pthread_mutex_lock(&download->writing);
    int result = io_write_at(download->fd, bytes, length, offset);
    if (locks)
        pthread_mutex_unlock(&download->writing);
    if (result < 0)
        return error_system(error, "cannot write %s", item->entry.target);
    if (download->verifier)
        verifier_feed(download->verifier, offset, bytes, length);
    else
        shared_hasher_add(&download->hasher, bytes, length);
    item_filled(item, length);
    if (download->verifier && item->peers)
        item->peers->wrote(item, offset, length);
    return 0;
}

/* Gives `buffer` memory for `length` bytes of the object, which the caller frees. */
static void open_buffer(struct block_buffer *buffer, struct download *download, uint64_t offset,
                        uint64_t length)
{
    size_t capacity = MIN(length + 1, BLOCK_SIZE);
    free(buffer->bytes);
    *buffer = (struct block_buffer){block_new(capacity), capacity, write_block, download, offset};
}

/* Its version must show a later process that the object is the same, or a checksum that it is not.
 */
static bool can_be_rerun(const struct download *download)
{
    const struct item *item = download->item;
    const struct route *route = item->active->route;
    return item->active->transfer->may_be_rerun && item->is_large && !item->entry.in_one_stream &&
           item->entry.size > LARGE_FILE &&
           (store_version_is_exact(&route->source, download->object.version) ||
            download->object.checksum.algorithm || rule_option(route->rule, OPTION_SHA256));
}

/* Now that the object is known: chooses the next step and, if that is to receive, opens its file.
 */
static int accept_object(struct download *download, struct error *error)
{
    struct item *item = download->item;
    bool asks_cache = item_is_cached(item) && !item->entry.version;
    if (item_learn_version(item, &download->object, error) < 0)
        return -1;
    item->object_mode = download->object.mode;
    enum admission admission = item_admit(item, error);
    if (admission == ADMIT_FAIL)
        return -1;
    bool needs_ranges = !item->is_large && !download->object.only_whole &&
                        !download->object.in_one_stream &&
                        (item->entry.size > LARGE_FILE || item->entry.in_parts);
    download->next = admission == ADMIT_SKIP ? STEP_SKIP
                     : needs_ranges          ? STEP_QUEUE_AS_LARGE
                     : asks_cache            ? STEP_QUEUE_AGAIN
                                             : STEP_RECEIVE;
    if (download->next != STEP_RECEIVE)
        return 0;
    if (item_reserve(item, item->entry.size, error) < 0)
        return -1;
    io_close(&download->fd);
    item_discard(item);
    if (can_be_rerun(download))
        text_replace(&download->session, parts_recall_session(item));
    download->fd = download->session ? unfinished_open(item, download->session, error)
                                     : atomic_write_open(item, error);
    return download->fd < 0 ? -1 : 0;
}

static void drop_whole(struct download *download)
{
    text_replace(&download->buffer.bytes, NULL);
    shared_hasher_finish(&download->hasher);
}

static int begin_whole(void *context, const struct object *object, struct error *error)
{
    struct download *download = context;
    drop_whole(download);
    download->object = *object;
    shared_hasher_start(&download->hasher, verifier_expected(download->item, object)->algorithm,
                        object->size);
    if (accept_object(download, error) < 0)
        return -1;
    if (download->next != STEP_RECEIVE)
        return RECEIVER_DECLINES;
    open_buffer(&download->buffer, download, 0,
                object->size_is_unknown ? BLOCK_SIZE : object->size);
    return 0;
}

static int receive_whole(void *download, const char *bytes, size_t length, struct error *error)
{
    return block_buffer_add(&((struct download *)download)->buffer, bytes, length, error);
}

/* The rest must be of the same object: its version shows that, or a digest of the whole. */
static bool can_resume(const struct download *download)
{
    const struct object *object = &download->object;
    uint64_t received = block_buffer_end(&download->buffer);
    if (!download->buffer.bytes || download->never_resumes || received == 0)
        return false;
    if (object->size_is_unknown)
        return *object->version;
    return received < object->size &&
           (*object->version || object->checksum.algorithm != CHECKSUM_NONE ||
            rule_option(download->item->active->route->rule, OPTION_SHA256));
}

/* A reply of unknown length has broken off. A server that sends ranges tells the size with them. */
static int learn_size(struct download *download, struct call *call)
{
    struct store *store = download->item->active->store;
    struct object object;
    if (store->operations->stat(store, download->item->entry.source, &object, call) < 0)
        return -1;
    if (object.only_whole || !text_equal(object.version, download->object.version) ||
        object.size <= block_buffer_end(&download->buffer))
        return error_set(&call->error, "the rest cannot be asked for");
    download->object.size = object.size;
    return 0;
}

/* Many servers send ranges without offering them, so only asking tells. */
static int resume_whole(struct download *download, struct retry *retry)
{
    struct range_reader reader = item_range_reader(download->item, -1);
    reader.version = *download->object.version ? download->object.version : NULL;
    uint64_t received = block_buffer_end(&download->buffer);
    int result = download->object.size == 0 && learn_size(download, &retry->call) < 0
                     ? -1
                     : range_reader_try(&reader, &download->buffer, download->object.size, retry);
    enum error_kind kind = retry->call.error.kind;
    download->has_resumed |= block_buffer_end(&download->buffer) > received;
    download->never_resumes =
        result < 0 && kind != ERROR_TRANSIENT && kind != ERROR_THROTTLED && kind != ERROR_CANCELLED;
    return result;
}

static int start_whole(struct download *download, struct call *call)
{
    struct store *store = download->item->active->store;
    int result =
        store->operations->get(store, &(struct read_request){download->item->entry.source},
                               &(struct receiver){begin_whole, receive_whole, download}, call);
    return result == 0 && download->next == STEP_RECEIVE
               ? block_buffer_flush(&download->buffer, &call->error)
               : result;
}

static int try_whole(struct download *download, struct retry *retry)
{
    struct call *call = &retry->call;
    const struct object *object = &download->object;
    /* A server may fail on every range, in a way that looks like a passing fault. */
    bool resumes =
        can_resume(download) && (download->has_resumed || retry->failures % TRIES_TO_RESUME != 0);
    int result = resumes ? resume_whole(download, retry) : 0;
    if (!resumes || download->never_resumes)
        result = start_whole(download, call);
    if (result < 0 || download->next != STEP_RECEIVE)
        return result;
    struct checksum actual = shared_hasher_finish(&download->hasher);
    drop_whole(download);
    if (object->size_is_unknown)
        download->item->entry.size = download->buffer.offset;
    else if (download->buffer.offset != object->size)
        return error_set_kind(&call->error, ERROR_TRANSIENT, "the reply has the wrong length");
    /* Resuming renews the tries, so a file that is always damaged would be fetched for ever. */
    download->never_resumes |= download->has_resumed;
    return verifier_compare(download->item, object, &actual, 1, &call->error);
}

/* A copy that fails its checksum is dropped, and the item then goes to the source. */
static int take_peer_copy(struct download *download, struct error *error)
{
    struct item *item = download->item;
    const struct peer_copy *copy = item->peer_copy;
    download->object = copy->object;
    if (accept_object(download, error) < 0)
        return -1;
    if (download->next != STEP_RECEIVE)
        return 0;
    struct checksum actual =
        checksum_of(copy->object.checksum.algorithm, copy->bytes, copy->object.size);
    if (checksum_matches(&copy->object.checksum, &actual, 1))
        return write_block(download, 0, copy->bytes, copy->object.size, error);
    item_discard(item);
    download->next = STEP_QUEUE_AGAIN;
    return 0;
}

static void conclude(struct download *download, const struct error *failure)
{
    struct item *item = download->item;
    if (!failure && download->next == STEP_RECEIVE) {
        download->object.checksum = *verifier_expected(item, &download->object);
        if (item->peers)
            item->peers->completed(item, &download->object);
        struct timespec modified = {download->object.modified,
                                    download->object.modified ? 0 : UTIME_OMIT};
        atomic_write_commit(item, download->fd,
                            (struct timespec[]){{.tv_nsec = UTIME_OMIT}, modified});
        return;
    }
    io_close(&download->fd);
    if (!failure) {
        if (download->next == STEP_SKIP)
            item_free(item);
        else
            (download->next == STEP_QUEUE_AS_LARGE ? item_submit_as_large : item_submit)(item);
    } else {
        listing_item_failed(item, failure);
    }
}

/* A range whose checksum is noted. */
struct noted_range {
    struct download *download;
    struct hasher hasher;
};

static int write_noted_block(void *context, uint64_t offset, const char *bytes, size_t length,
                             struct error *error)
{
    struct noted_range *noted = context;
    hasher_add(&noted->hasher, bytes, length);
    return write_block(noted->download, offset, bytes, length, error);
}

static int read_range(struct download *download, const struct part *range, struct error *error)
{
    if (download->item->entry.in_one_stream)
        return error_set_kind(error, ERROR_CHANGED, "a part did not arrive from another node");
    struct range_reader reader = item_range_reader(download->item, -1);
    struct block_buffer buffer = {0};
    open_buffer(&buffer, download, range->offset + range->arrived, range->length - range->arrived);
    struct noted_range noted = {download};
    hasher_start(&noted.hasher, download->session ? UNFINISHED_CHECKSUM : CHECKSUM_NONE);
    buffer = (struct block_buffer){buffer.bytes, buffer.capacity, write_noted_block, &noted,
                                   buffer.offset};
    int result = range_reader_stream(&reader, &buffer, range->offset + range->length, error);
    free(buffer.bytes);
    struct checksum checksum = hasher_finish(&noted.hasher);
    /* It needs no sync, since the checksum shows whether it reached the disk. */
    if (result == 0 && download->session) {
        parts_remember_checksum(&download->parts, range, &checksum);
        download->parts.receipts[range->index] = text_copy("written");
    }
    return result;
}

static int take_from_peer(struct parts *parts, uint64_t offset, const char *bytes, size_t length,
                          struct error *error)
{
    return write_block(parts, offset, bytes, length, error);
}

static int fetch_range(struct parts *parts, const struct part *range, struct error *error)
{
    struct download *download = (struct download *)parts;
    bool has_arrived = range->arrived > 0 && range->arrived == range->length;
    if (!has_arrived && read_range(download, range, error) < 0)
        return -1;
    /* Writing out as we go leaves little for the final sync. */
    if (!download->item->active->transfer->scratch)
        sync_file_range(download->fd, (off_t)range->offset, (off_t)range->length,
                        SYNC_FILE_RANGE_WRITE);
    return verifier_range_arrived(download->verifier, range, error);
}

static bool take_over_range(struct parts *parts, const struct part *range)
{
    struct download *download = (struct download *)parts;
    return parts_match_checksum(parts, range, download->fd, UNFINISHED_CHECKSUM) > 0 &&
           verifier_range_arrived(download->verifier, range, &(struct error){0}) == 0;
}

static void end_ranges(struct parts *parts, const struct error *failure, bool resumable)
{
    struct download *download = (struct download *)parts;
    struct error error;
    if (!failure && verifier_conclude(download->verifier, &error) < 0)
        failure = &error;
    verifier_free(download->verifier);
    if (resumable)
        text_replace(&download->item->temporary, NULL);
    conclude(download, failure);
    parts_free(parts);
    free(download->session);
    free(download);
}

static int prepare_ranges(struct download *download, struct error *error)
{
    static const struct parts_method METHOD = {fetch_range, end_ranges, take_from_peer,
                                               take_over_range};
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

static void begin_requests(struct retry *retry, const struct item *item)
{
    active_retry_init(retry, item->active, "download", item->entry.source);
    retry->call.accepts_page = (item->entry.target && web_page_has_name(item->entry.target)) ||
                               rule_option(item->active->route->rule, OPTION_SHA256);
}

void download_item(struct item *item)
{
    struct retry retry;
    begin_requests(&retry, item);
    struct download *download = memory_new(sizeof(*download));
    *download = (struct download){.item = item, .fd = -1, .writing = PTHREAD_MUTEX_INITIALIZER};
    bool looks_first = item->is_large || (item_is_cached(item) && !item->entry.version) ||
                       item->active->transfer->mode != TRANSFER_MOVE;
    int result = looks_first ? RETRYING(retry, look_first(download, &retry.call)) : 0;
    bool receives = result == 0 && download->next == STEP_RECEIVE;
    if (item->peer_copy) {
        result = take_peer_copy(download, &retry.call.error);
    } else if (receives &&
               (!looks_first || (item->entry.in_one_stream && !item_comes_in_pieces(item)))) {
        result = RETRYING(retry, try_whole(download, &retry));
        drop_whole(download);
    } else if (receives && (result = prepare_ranges(download, &retry.call.error)) == 0) {
        if (!download->session && can_be_rerun(download))
            download->session = unfinished_begin(item);
        parts_start(&download->parts, download->session);
        return;
    }
    conclude(download, result < 0 ? &retry.call.error : NULL);
    parts_free(&download->parts);
    free(download->session);
    free(download);
}

int download_describe(struct item *item, struct object *object, struct error *error)
{
    struct store *store = item->active->store;
    struct retry retry;
    begin_requests(&retry, item);
    RETRYING(retry, store->operations->stat(store, item->entry.source, object, &retry.call));
    return retry_result(&retry, error) < 0 ? -1 : item_learn_version(item, object, error);
}
