#include "engine/transfer/range_reader.h"

#include "common/io.h"

#include <string.h>
#include <sys/param.h>

struct range {
    struct block_buffer *buffer;
    uint64_t end;
};

int block_buffer_flush(struct block_buffer *buffer, struct error *error)
{
    if (!buffer->write) {
        buffer->bytes += buffer->filled;
        buffer->capacity -= buffer->filled;
    } else if (buffer->write(buffer->context, buffer->offset, buffer->bytes, buffer->filled,
                             error) < 0) {
        return -1;
    }
    buffer->offset += buffer->filled;
    buffer->filled = 0;
    return 0;
}

int block_buffer_add(struct block_buffer *buffer, const char *bytes, size_t length,
                     struct error *error)
{
    for (size_t taken; length > 0; bytes += taken, length -= taken) {
        taken = MIN(length, buffer->capacity - buffer->filled);
        memcpy(buffer->bytes + buffer->filled, bytes, taken);
        buffer->filled += taken;
        if (buffer->filled == buffer->capacity && block_buffer_flush(buffer, error) < 0)
            return -1;
    }
    return 0;
}

static int receive(void *context, const char *bytes, size_t length, struct error *error)
{
    const struct range *range = context;
    if (length > range->end - range->buffer->offset - range->buffer->filled)
        return error_set(error, "the server sent more than was asked for");
    return block_buffer_add(range->buffer, bytes, length, error);
}

/* One try at what earlier tries have left to do. */
static int try_range(const struct range_reader *reader, struct range *range, struct call *call)
{
    struct block_buffer *buffer = range->buffer;
    struct read_request read = {reader->path, reader->version, buffer->offset,
                                range->end - buffer->offset};
    buffer->filled = 0;
    int result = reader->store->operations->get(reader->store, &read,
                                                &(struct receiver){NULL, receive, range}, call);
    if (result == 0)
        result = block_buffer_flush(buffer, &call->error);
    if (buffer->offset == range->end && (result == 0 || call->error.kind == ERROR_TRANSIENT))
        return 0;
    return result < 0
               ? -1
               : error_set_kind(&call->error, ERROR_TRANSIENT, "the reply has the wrong length");
}

int range_reader_stream(const struct range_reader *reader, struct block_buffer *buffer,
                        uint64_t end, struct error *error)
{
    struct range range = {buffer, end};
    struct retry retry;
    retry_init(&retry, reader->engine, "download", reader->location, reader->path);
    retry.call.cancelled = reader->cancelled;
    retry.pool = reader->pool;
    if (buffer->offset < end)
        RETRYING(retry, try_range(reader, &range, &retry.call));
    return retry_result(&retry, error);
}

int range_reader_read(const struct range_reader *reader, uint64_t offset, size_t length,
                      char *bytes, struct error *error)
{
    if (reader->fd < 0)
        return range_reader_stream(reader, &(struct block_buffer){bytes, length, .offset = offset},
                                   offset + length, error);
    site_limits_pace(&reader->engine->stores.site_limits, length, reader->cancelled);
    ssize_t count = io_read_at(reader->fd, bytes, length, offset);
    if (count < 0)
        return error_system(error, "cannot read %s", reader->path);
    if ((size_t)count < length)
        return error_set_kind(error, ERROR_CHANGED, "%s changed while it was read", reader->path);
    return 0;
}
