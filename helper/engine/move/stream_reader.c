#include "engine/move/stream_reader.h"

#include "common/io.h"
#include "engine/move/verifier.h"
#include "engine/workers/side_thread.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define STREAM_BLOCK (4 * MIB)
#define WIDEST_WINDOW 8
/* A stream may take this fraction of the job's memory. */
#define MEMORY_SHARE 16
#define NO_BLOCK UINT64_MAX

/* Block N lives in slot N modulo the window, and a thread serves each slot. */
struct slot {
    struct stream *stream;
    struct side_thread thread;
    uint64_t wanted;
    uint64_t held;
    char *bytes;
    size_t length;
};

struct stream {
    struct item *item;
    struct object object;
    bool comes_from_peer;
    int fd;
    struct verifier *verifier;
    struct hasher sha256;
    uint64_t next_to_hash;

    pthread_mutex_t lock;
    pthread_cond_t change;
    struct slot slots[WIDEST_WINDOW];
    size_t window;
    uint64_t block_count; /* NO_BLOCK until the end of a source without ranges has come */
    uint64_t arriving;    /* the block that such a source is filling */
    atomic_bool stopping;
    bool failed;
    struct error error;
};

static void offer_block(const struct slot *slot, uint64_t block)
{
    const struct item *item = slot->stream->item;
    if (item->peers)
        item->peers->offer_archive(item, block * STREAM_BLOCK, slot->length, slot->bytes);
}

static int fetch_block(struct slot *slot, uint64_t block, struct error *error)
{
    struct stream *stream = slot->stream;
    const struct item *item = stream->item;
    uint64_t offset = block * STREAM_BLOCK;
    slot->length = MIN(STREAM_BLOCK, item->entry.size - offset);
    if (item->peers &&
        item->peers->read_archive(item, offset, slot->length, slot->bytes, &stream->stopping))
        return 0;
    if (item->entry.in_one_stream)
        return error_set_kind(error, ERROR_CHANGED, "a part did not arrive from another node");
    struct range_reader reader = item_range_reader(item, stream->fd);
    reader.cancelled = &stream->stopping;
    if (range_reader_read(&reader, offset, slot->length, slot->bytes, error) < 0)
        return -1;
    offer_block(slot, block);
    return 0;
}

/* Called with the lock held. The reader hears of a failure this way, and not when it joins. */
static void fail(struct stream *stream, const struct error *error)
{
    if (!stream->failed)
        stream->error = *error;
    stream->failed = true;
    pthread_cond_broadcast(&stream->change);
}

static int serve_slot(void *context, struct error *error)
{
    struct slot *slot = context;
    struct stream *stream = slot->stream;
    pthread_mutex_lock(&stream->lock);
    while (!stream->stopping && !stream->failed) {
        uint64_t block = slot->wanted;
        if (block == slot->held || block >= stream->block_count) {
            pthread_cond_wait(&stream->change, &stream->lock);
            continue;
        }
        slot->held = NO_BLOCK;
        pthread_mutex_unlock(&stream->lock);
        int result = fetch_block(slot, block, error);
        pthread_mutex_lock(&stream->lock);
        if (result < 0)
            fail(stream, error);
        else
            slot->held = block;
        pthread_cond_broadcast(&stream->change);
    }
    pthread_mutex_unlock(&stream->lock);
    return 0;
}

/* Hands over the block that has arrived, and waits until the next one's slot is free. */
static struct slot *next_slot(struct stream *stream, bool is_last)
{
    if (stream->arriving != NO_BLOCK)
        offer_block(&stream->slots[stream->arriving % stream->window], stream->arriving);
    pthread_mutex_lock(&stream->lock);
    if (stream->arriving != NO_BLOCK)
        stream->slots[stream->arriving % stream->window].held = stream->arriving;
    struct slot *slot = &stream->slots[++stream->arriving % stream->window];
    if (is_last)
        stream->block_count = stream->arriving;
    pthread_cond_broadcast(&stream->change);
    while (!is_last && !stream->stopping && slot->wanted != stream->arriving)
        pthread_cond_wait(&stream->change, &stream->lock);
    if (!is_last)
        slot->length = 0;
    pthread_mutex_unlock(&stream->lock);
    return slot;
}

static int fill_slots(void *context, const char *bytes, size_t length, struct error *error)
{
    struct stream *stream = context;
    for (size_t taken; length > 0; bytes += taken, length -= taken) {
        struct slot *slot = &stream->slots[stream->arriving % stream->window];
        if (stream->arriving == NO_BLOCK || slot->length == STREAM_BLOCK)
            slot = next_slot(stream, false);
        if (stream->stopping)
            return error_set_kind(error, ERROR_CANCELLED, "interrupted");
        taken = MIN(length, STREAM_BLOCK - slot->length);
        memcpy(slot->bytes + slot->length, bytes, taken);
        slot->length += taken;
    }
    return 0;
}

static int fill_slots_at(void *stream, uint64_t offset, const char *bytes, size_t length,
                         struct error *error)
{
    (void)offset;
    return fill_slots(stream, bytes, length, error);
}

/* A source without ranges cannot go on after a break, so the whole item starts again. */
static int read_whole(struct stream *stream, struct call *call)
{
    struct store *store = stream->item->active->store;
    struct read_request read = {stream->item->entry.source,
                                *stream->object.version ? stream->object.version : NULL};
    int result =
        store->operations->get(store, &read, &(struct receiver){NULL, fill_slots, stream}, call);
    if (result < 0 && (call->error.kind == ERROR_TRANSIENT || call->error.kind == ERROR_THROTTLED))
        call->error.kind = ERROR_CHANGED;
    return result;
}

static int read_as_one_range(struct stream *stream, struct call *call)
{
    struct range_reader reader = item_range_reader(stream->item, -1);
    reader.cancelled = &stream->stopping;
    AUTO_FREE char *bytes = block_new(BLOCK_SIZE);
    return range_reader_stream(&reader,
                               &(struct block_buffer){bytes, BLOCK_SIZE, fill_slots_at, stream},
                               stream->item->entry.size, &call->error);
}

static int serve_whole(void *context, struct error *error)
{
    (void)error;
    struct stream *stream = ((struct slot *)context)->stream;
    struct call call = {&stream->stopping};
    if ((stream->object.only_whole ? read_whole : read_as_one_range)(stream, &call) == 0) {
        next_slot(stream, true);
        return 0;
    }
    pthread_mutex_lock(&stream->lock);
    fail(stream, &call.error);
    pthread_mutex_unlock(&stream->lock);
    return 0;
}

static int start_threads(struct stream *stream, struct error *error)
{
    bool whole = !stream_reader_can_jump(stream);
    for (size_t i = 0; i < stream->window; i++)
        stream->slots[i] = (struct slot){stream, .wanted = i, .held = NO_BLOCK,
                                         .bytes = memory_checked(malloc(STREAM_BLOCK))};
    for (struct slot *slot = stream->slots; slot < stream->slots + (whole ? 1 : stream->window);
         slot++)
        if (side_thread_start(&slot->thread, whole ? serve_whole : serve_slot, slot, error) < 0)
            return -1;
    return 0;
}

struct stream *stream_reader_open(struct item *item, const struct object *object,
                                  struct error *error)
{
    struct stream *stream = memory_new(sizeof(*stream));
    *stream = (struct stream){item, .fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER,
                              .change = PTHREAD_COND_INITIALIZER, .arriving = NO_BLOCK};
    if (object)
        stream->object = *object;
    stream->comes_from_peer = item_comes_in_pieces(item);
    stream->block_count =
        stream_reader_can_jump(stream) ? howmany(item->entry.size, STREAM_BLOCK) : NO_BLOCK;
    uint64_t affordable = MAX(2, item->active->engine->memory / MEMORY_SHARE / STREAM_BLOCK);
    /* The archives of a glob come side by side, a connection to each. */
    unsigned connections = active_connections(item->active);
    if (connections)
        affordable = MIN(affordable, *item->entry.name ? 1 : connections);
    stream->window = MAX(1, MIN(MIN(affordable, stream->block_count), object ? WIDEST_WINDOW : 2));
    hasher_start(&stream->sha256, rule_option(item->active->route->rule, OPTION_SHA256)
                                      ? CHECKSUM_SHA256
                                      : CHECKSUM_NONE);
    bool opened = object ? (stream->verifier = verifier_new_for_stream(item, object, error)) != NULL
                         : (stream->fd = item_open_source(item, error)) >= 0;
    if (opened && start_threads(stream, error) == 0)
        return stream;
    stream_reader_free(stream);
    return NULL;
}

bool stream_reader_can_jump(const struct stream *stream)
{
    return !stream->item->entry.in_one_stream || stream->comes_from_peer;
}

static int await_block(struct stream *stream, uint64_t block, struct error *error)
{
    const struct active_transfer *active = stream->item->active;
    pthread_mutex_lock(&stream->lock);
    for (uint64_t ahead = block; ahead < block + stream->window; ahead++)
        stream->slots[ahead % stream->window].wanted = ahead;
    pthread_cond_broadcast(&stream->change);
    while (!stream->failed && !active->run->cancelled && block < stream->block_count &&
           stream->slots[block % stream->window].held != block)
        pthread_cond_timedwait(&stream->change, &stream->lock,
                               &(struct timespec){time(NULL) + 1, 0});
    int result = block < stream->block_count;
    if (active->run->cancelled) {
        result = error_set_kind(error, ERROR_CANCELLED, "interrupted");
    } else if (stream->failed) {
        *error = stream->error;
        result = -1;
    }
    pthread_mutex_unlock(&stream->lock);
    return result;
}

ssize_t stream_reader_read(struct stream *stream, uint64_t offset, const char **bytes,
                           struct error *error)
{
    uint64_t block = offset / STREAM_BLOCK;
    int exists = await_block(stream, block, error);
    if (exists <= 0)
        return exists;
    const struct slot *slot = &stream->slots[block % stream->window];
    if (block == stream->next_to_hash) {
        stream->next_to_hash++;
        hasher_add(&stream->sha256, slot->bytes, slot->length);
        if (stream->verifier)
            verifier_feed(stream->verifier, block * STREAM_BLOCK, slot->bytes, slot->length);
    }
    size_t start = MIN(offset % STREAM_BLOCK, slot->length);
    *bytes = slot->bytes + start;
    return (ssize_t)(slot->length - start);
}

int stream_reader_conclude(struct stream *stream, struct error *error)
{
    const char *bytes;
    ssize_t count;
    while ((count =
                stream_reader_read(stream, stream->next_to_hash * STREAM_BLOCK, &bytes, error)) > 0)
        continue;
    if (count < 0 || (stream->verifier ? verifier_conclude(stream->verifier, error)
                                       : item_check_source(stream->item, stream->fd, error)) < 0)
        return -1;
    struct checksum digest = hasher_finish(&stream->sha256);
    return item_check_sha256(stream->item, &digest, error);
}

void stream_reader_free(struct stream *stream)
{
    if (!stream)
        return;
    pthread_mutex_lock(&stream->lock);
    stream->stopping = true;
    pthread_cond_broadcast(&stream->change);
    pthread_mutex_unlock(&stream->lock);
    struct error ignored;
    for (size_t i = 0; i < stream->window; i++)
        side_thread_join(&stream->slots[i].thread, &ignored);
    for (size_t i = 0; i < stream->window; i++)
        free(stream->slots[i].bytes);
    hasher_finish(&stream->sha256);
    verifier_free(stream->verifier);
    io_close(&stream->fd);
    free(stream);
}
