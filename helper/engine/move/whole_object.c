#include "engine/move/whole_object.h"

#include "engine/move/verifier.h"

struct reading {
    struct item *item;
    struct block_buffer *buffer;
    struct object object;
    struct hasher hasher;
};

static int begin(void *context, const struct object *object, struct error *error)
{
    (void)error;
    struct reading *reading = context;
    reading->object = *object;
    reading->buffer->offset = reading->buffer->filled = 0;
    hasher_finish(&reading->hasher);
    hasher_start(&reading->hasher, verifier_expected(reading->item, object)->algorithm);
    return 0;
}

static int receive(void *context, const char *bytes, size_t length, struct error *error)
{
    struct reading *reading = context;
    if (length > reading->item->entry.size - block_buffer_end(reading->buffer))
        return error_set(error, "it is longer than it was listed");
    hasher_add(&reading->hasher, bytes, length);
    return block_buffer_add(reading->buffer, bytes, length, error);
}

static int try_once(struct reading *reading, struct call *call)
{
    struct item *item = reading->item;
    struct store *store = item->active->store;
    int result = store->operations->get(
        store, &(struct read_request){item->entry.source, item->entry.version},
        &(struct receiver){begin, receive, reading}, call);
    struct checksum actual = hasher_finish(&reading->hasher);
    if (result < 0 || block_buffer_flush(reading->buffer, &call->error) < 0)
        return -1;
    if (reading->buffer->offset != item->entry.size)
        return error_set_kind(&call->error, ERROR_TRANSIENT, "the reply has the wrong length");
    return verifier_compare(item, &reading->object, &actual, 1, &call->error);
}

int whole_object_read(struct item *item, struct block_buffer *buffer, struct error *error)
{
    struct reading reading = {item, buffer};
    struct retry retry;
    active_retry_init(&retry, item->active, "download", item->entry.source);
    retry.call.accepts_page = true; /* its description has been judged already */
    RETRYING(retry, try_once(&reading, &retry.call));
    return retry_result(&retry, error);
}
