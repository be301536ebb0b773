#include "stores/get.h"

#include "auth/header_list.h"

#include <inttypes.h>
#include <string.h>

static bool has_content_range(const struct http_response *response, uint64_t first, uint64_t last)
{
    AUTO_FREE char *expected = text_format("bytes %" PRIu64 "-%" PRIu64 "/", first, last);
    return text_starts(FIRST_OF(http_header(response, "content-range"), ""), expected);
}

static bool is_range_asked_for(const struct http_response *response,
                               const struct read_request *read, const struct object *object)
{
    uint64_t last = read->offset + read->length - 1;
    bool has_length = object->size == read->length;
    /* `rclone serve s3` sends a range with the status 200. */
    if (response->status != 206 && !(response->status == 200 && has_length))
        return false;
    /* Ceph sends the right bytes of an object made of segments, but says that they start at 0. */
    return has_content_range(response, read->offset, last) ||
           (object->may_be_segmented && has_length && has_content_range(response, 0, last));
}

static int begin(void *context, const struct http_response *response, struct error *error)
{
    struct get_reply *reading = context;
    const struct read_request *read = reading->read;
    struct object object;
    if (reading->describe(reading->store, response, &object, error) < 0)
        return -1;
    if (read->version && !strstr(object.version, read->version))
        return error_set_kind(error, ERROR_CHANGED, "the object changed while it was read");
    if (read->length > 0) {
        if (!is_range_asked_for(response, read, &object))
            return error_set(error, "the server did not send the range that was asked for");
    } else if (response->status != 200) {
        return error_set(error, "the server answered HTTP %ld, and not with the whole object",
                         response->status);
    }
    const struct receiver *receiver = reading->receiver;
    int answer = receiver->begin ? receiver->begin(receiver->context, &object, error) : 0;
    reading->is_declined = answer == RECEIVER_DECLINES;
    /* An HTTP exchange can only be cut short by failing it. get_result() undoes that. */
    return reading->is_declined ? error_set(error, "the body was declined") : answer;
}

static int pass_on(void *context, const char *bytes, size_t length, struct error *error)
{
    const struct receiver *receiver = ((const struct get_reply *)context)->receiver;
    return receiver->write(receiver->context, bytes, length, error);
}

struct http_sink get_prepare(struct get_reply *reading, struct header_list *headers)
{
    const struct read_request *read = reading->read;
    /* A web server's version may be a date, which only the reply can be checked against. */
    if (read->version && *read->version == '"')
        HEADER_LIST_JOIN(headers, "if-match:", read->version);
    if (read->length > 0)
        header_list_take(headers, text_format("range:bytes=%" PRIu64 "-%" PRIu64, read->offset,
                                              read->offset + read->length - 1));
    return (struct http_sink){begin, pass_on, reading};
}

int get_result(const struct get_reply *reading, int result)
{
    return reading->is_declined ? 0 : result;
}
