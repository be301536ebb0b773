#include "engine/transfer/range_reader.h"

#include "common/io.h"
#include "common/units.h"

#include <string.h>
#include <sys/param.h>

/* A try that brings this much before it breaks does not count as a failure. */
#define LEAST_PROGRESS (16 * KIB)

struct range {
    struct block_buffer *buffer;
    uint64_t end;
};

uint64_t block_buffer_end(const struct block_buffer *buffer)
{
    return buffer->offset + buffer->filled;
}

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
    if (length > range->end - block_buffer_end(range->buffer))
        return error_set(error, "the server sent more than was asked for");
    return block_buffer_add(range->buffer, bytes, length, error);
}

int range_reader_try(const struct range_reader *reader, struct block_buffer *buffer, uint64_t end,
                     struct retry *retry)
{
    struct call *call = &retry->call;
    struct range range = {buffer, end};
    uint64_t start = block_buffer_end(buffer);
    struct read_request read = {reader->path, reader->version, start, end - start};
    int result = reader->store->operations->get(reader->store, &read,
                                                &(struct receiver){NULL, receive, &range}, call);
    if (block_buffer_end(buffer) == end && (result == 0 || call->error.kind == ERROR_TRANSIENT))
        return block_buffer_flush(buffer, &call->error);
    if (block_buffer_end(buffer) - start >= LEAST_PROGRESS)
        retry_progressed(retry);
    return result < 0
               ? -1
               : error_set_kind(&call->error, ERROR_TRANSIENT, "the reply has the wrong length");
}

int range_reader_stream(const struct range_reader *reader, struct block_buffer *buffer,
                        uint64_t end, struct error *error)
{
    struct retry retry;
    retry_init(&retry, reader->engine, "download", reader->location, reader->path);
    retry.call.cancelled = reader->cancelled;
    retry.pool = reader->pool;
    if (buffer->offset < end)
        RETRYING(retry, range_reader_try(reader, buffer, end, &retry));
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
