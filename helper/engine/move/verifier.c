#include "engine/move/verifier.h"

#include "common/io.h"
#include "engine/workers/shared_hasher.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The whole object, a part that it was uploaded in, or a range whose CRC joins the others. */
struct span {
    uint64_t start;
    uint64_t position;
    uint64_t end;
    struct shared_hasher hasher;
    bool busy;
};

struct verifier {
    struct item *item;
    struct object object;
    const struct parts *ranges; /* NULL for a stream */
    struct checksum expected;
    int fd;
    pthread_mutex_t lock;
    bool *arrived;
    struct span *spans; /* none if there is nothing to check against */
    size_t count;
};

const struct checksum *verifier_expected(const struct item *item, const struct object *object)
{
    return item->has_outdated_digest && object->etag_md5.algorithm ? &object->etag_md5
                                                                   : &object->checksum;
}

static bool repeats_failed_read(struct item *item, const struct object *object,
                                const struct checksum *pieces, size_t count)
{
    uint64_t earlier = item->failed_read;
    item->failed_read = text_hash(object->version, strlen(object->version), 0);
    for (size_t i = 0; i < count; i++)
        item->failed_read = text_hash((const char *)pieces[i].bytes,
                                      checksum_size(pieces[i].algorithm), item->failed_read);
    return item->failed_read == earlier;
}

int verifier_compare(struct item *item, const struct object *object, const struct checksum *pieces,
                     size_t count, struct error *error)
{
    const struct checksum *expected = verifier_expected(item, object);
    if (checksum_matches(expected, pieces, count))
        return 0;
    error_set_kind(error, ERROR_TRANSIENT, "%s checksum mismatch",
                   checksum_name(expected->algorithm));
    if (object->checksum_origin == CHECKSUM_STATED ||
        !repeats_failed_read(item, object, pieces, count))
        return -1;
    /* That is checked next, and settles whether the bytes or the checksum are at fault. */
    if (rule_option(item->active->route->rule, OPTION_SHA256))
        return 0;
    if (object->etag_md5.algorithm && !item->has_outdated_digest) {
        item->has_outdated_digest = true;
        return -1;
    }
    error->kind = ERROR_FAILED;
    if (object->checksum_origin == CHECKSUM_FROM_METADATA)
        return error_append(error, ": two reads gave the same bytes, but not those that were "
                                   "uploaded; if it was changed on purpose, give its sha256=");
    return error_append(
        error, ": two reads gave the same bytes, so either the object is damaged "
               "or its ETag is no MD5; if this server has such ETags, " OPAQUE_ETAG_ADVICE);
}

static void add_span(struct verifier *verifier, uint64_t start, uint64_t end)
{
    struct span *span = ARRAY_APPEND(verifier->spans, verifier->count);
    *span = (struct span){.start = start, .position = start, .end = end};
    /* A stream's spans come one after another, so they cannot be hashed together. */
    shared_hasher_start(&span->hasher, verifier->expected.algorithm,
                        verifier->ranges ? end - start : 0);
}

static void drop_spans(struct verifier *verifier)
{
    while (verifier->count > 0)
        shared_hasher_finish(&verifier->spans[--verifier->count].hasher);
}

/* Parts are nearly always of one size. Each is asked for only once that has proved wrong. */
static int divide(struct verifier *verifier, const struct object *object, struct error *error)
{
    const struct item *item = verifier->item;
    struct store *store = item->active->store;
    unsigned count = object->checksum.parts;
    uint64_t length = object->part_size;
    bool uniform = length > 0 && howmany(object->size, length) == count;
    struct retry retry;
    active_retry_init(&retry, item->active, "download", item->entry.source);
    uint64_t start = 0;
    for (unsigned number = 1; number < count; number++, start += length) {
        if (!uniform && !store->operations->part_size)
            length = 0;
        else if (!uniform &&
                 RETRYING(retry, store->operations->part_size(store, item->entry.source, object,
                                                              number, &length, &retry.call)) < 0) {
            *error = retry.call.error;
            return -1;
        }
        if (length == 0 || length > object->size - start) {
            item->active->engine->note(
                "%s: the store does not tell the sizes of its parts, so only "
                "its length and version can be checked",
                item->entry.source);
            drop_spans(verifier);
            return 0;
        }
        uniform |= number == 1 && item->restarts == 0 && howmany(object->size, length) == count;
        add_span(verifier, start, start + length);
    }
    add_span(verifier, start, object->size);
    return 0;
}

static struct verifier *create(struct item *item, const struct parts *ranges,
                               const struct object *object, struct error *error)
{
    struct verifier *verifier = memory_new(sizeof(*verifier));
    *verifier = (struct verifier){.item = item,
                                  .object = *object,
                                  .ranges = ranges,
                                  .expected = *verifier_expected(item, object),
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    if (object->checksum.algorithm == CHECKSUM_NONE || divide(verifier, object, error) == 0)
        return verifier;
    verifier_free(verifier);
    return NULL;
}

struct verifier *verifier_new_for_stream(struct item *item, const struct object *object,
                                         struct error *error)
{
    return create(item, NULL, object, error);
}

struct verifier *verifier_new(const struct parts *ranges, const struct object *object, int fd,
                              struct error *error)
{
    struct verifier *verifier = create(ranges->item, ranges, object, error);
    if (!verifier)
        return NULL;
    verifier->fd = fd;
    verifier->arrived = memory_new(ranges->count * sizeof(bool));
    if (object->checksum.parts == 0 && checksum_can_be_joined(verifier->expected.algorithm)) {
        drop_spans(verifier);
        for (uint64_t i = 0; i < ranges->count; i++)
            add_span(verifier, i * ranges->part_size,
                     MIN((i + 1) * ranges->part_size, object->size));
    }
    return verifier;
}

/* The last that starts at or before `offset`. */
static struct span *span_at(const struct verifier *verifier, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = verifier->count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(verifier->spans[middle].start <= offset ? &low : &high) = middle;
    }
    return &verifier->spans[low];
}

void verifier_feed(struct verifier *verifier, uint64_t offset, const char *bytes, size_t length)
{
    pthread_mutex_lock(&verifier->lock);
    for (size_t taken; length > 0 && verifier->count > 0;
         offset += taken, bytes += taken, length -= taken) {
        struct span *span = span_at(verifier, offset);
        taken = offset < span->end ? MIN(length, span->end - offset) : length;
        if (span->busy || span->position != offset)
            continue;
        span->busy = true;
        pthread_mutex_unlock(&verifier->lock);
        shared_hasher_add(&span->hasher, bytes, taken);
        pthread_mutex_lock(&verifier->lock);
        span->busy = false;
        span->position += taken;
    }
    pthread_mutex_unlock(&verifier->lock);
}

static int hash_up_to(const struct verifier *verifier, struct span *span, uint64_t end)
{
    AUTO_FREE char *block = block_new(BLOCK_SIZE);
    for (uint64_t offset = span->position; offset < end; offset += BLOCK_SIZE) {
        size_t length = MIN(end - offset, BLOCK_SIZE);
        if (io_read_at(verifier->fd, block, length, offset) != (ssize_t)length)
            return -1;
        shared_hasher_add(&span->hasher, block, length);
    }
    return 0;
}

int verifier_range_arrived(struct verifier *verifier, const struct part *range, struct error *error)
{
    uint64_t range_size = verifier->ranges->part_size;
    int result = 0;
    pthread_mutex_lock(&verifier->lock);
    verifier->arrived[range->index] = true;
    size_t first =
        verifier->count ? (size_t)(span_at(verifier, range->offset) - verifier->spans) : 0;
    for (size_t i = first;
         i < verifier->count && verifier->spans[i].start < range->offset + range->length; i++) {
        struct span *span = &verifier->spans[i];
        while (result == 0 && !span->busy && span->position < span->end &&
               verifier->arrived[span->position / range_size]) {
            uint64_t end = MIN(span->end, (span->position / range_size + 1) * range_size);
            span->busy = true;
            pthread_mutex_unlock(&verifier->lock);
            if (hash_up_to(verifier, span, end) < 0)
                result = error_system(error, "cannot read back %s", verifier->item->entry.target);
            pthread_mutex_lock(&verifier->lock);
            span->busy = false;
            span->position = end;
        }
    }
    pthread_mutex_unlock(&verifier->lock);
    return result;
}

int verifier_conclude(struct verifier *verifier, struct error *error)
{
    struct span *spans = verifier->spans;
    for (size_t i = 1; i < verifier->count && verifier->expected.parts == 0; i++)
        hasher_join(&spans[0].hasher.alone, &spans[i].hasher.alone, spans[i].end - spans[i].start);
    AUTO_FREE struct checksum *pieces = memory_new(verifier->count * sizeof(*pieces));
    for (size_t i = 0; i < verifier->count; i++)
        pieces[i] = shared_hasher_finish(&spans[i].hasher);
    struct item *item = verifier->item;
    size_t count = verifier->expected.parts > 0 ? verifier->count : 1;
    if (verifier->count == 0 ||
        verifier_compare(item, &verifier->object, pieces, count, error) == 0)
        return 0;
    if (error->kind == ERROR_TRANSIENT)
        error->kind = ERROR_CHANGED;
    AUTO_FREE char *url = location_url(&item->active->route->source, item->entry.source);
    return error_prefix(error, "cannot download %s", url);
}

void verifier_free(struct verifier *verifier)
{
    if (!verifier)
        return;
    drop_spans(verifier);
    pthread_mutex_destroy(&verifier->lock);
    free(verifier->spans);
    free(verifier->arrived);
    free(verifier);
}
