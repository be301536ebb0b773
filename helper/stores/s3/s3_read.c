#include "stores/s3/s3_read.h"

#include "plan/url.h"
#include "stores/get.h"
#include "stores/s3/s3_protocol.h"

#include <stdlib.h>
#include <string.h>

static bool has_opaque_etags(const struct store *store)
{
    return store->has_opaque_etags || s3_dialect_of(store)->has_opaque_etags;
}

int s3_describe(struct store *store, const struct http_response *response, struct object *object,
                struct error *error)
{
    const struct s3_dialect *dialect = s3_dialect_of(store);
    AUTO_FREE char *version = s3_read_other_version(response);
    if (store_read_object_as(response, FIRST_OF(version, http_header(response, "etag")),
                             &dialect->metadata, object, error) < 0)
        return -1;
    if (s3_seems_unpacked(response))
        return error_set(error, "the server unpacks this object, and will not send it as stored");
    s3_read_checksum(response, has_opaque_etags(store), object);
    object->may_be_segmented &= !dialect->has_opaque_etags;
    return 0;
}

/*
 * R2 and Google unpack an object that is stored with gzip, unless gzip is asked for. To ask for it
 * at once would let a proxy compress any other object.
 */
static int send_read(struct store *store, struct request *request, struct call *call)
{
    int result = request_send(store, request, call);
    if (s3_dialect_of(store)->read_header || !s3_seems_unpacked(&request->response))
        return result;
    request->unsigned_header = "accept-encoding:gzip";
    return request_send(store, request, call);
}

static void add_read_headers(const struct store *store, struct request *request, bool is_whole)
{
    const struct s3_dialect *dialect = s3_dialect_of(store);
    if (dialect->read_header)
        header_list_add(&request->headers, dialect->read_header);
    if (dialect->whole_read_header && is_whole)
        header_list_add(&request->headers, dialect->whole_read_header);
}

int s3_stat(struct store *store, const char *key, struct object *object, struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "HEAD", .key = key};
    add_read_headers(store, &request, true);
    if (send_read(store, &request, call) == 0)
        return s3_describe(store, &request.response, object, &call->error);
    /* Only a HEAD gets a 404 without a code from S3. */
    if (request.response.status == 404)
        call->error.kind = ERROR_ABSENT;
    return -1;
}

static void keep_prefix(struct page *page, const char *prefix)
{
    size_t kept = 0;
    for (size_t i = 0; i < page->count; i++) {
        if (text_starts(page->entries[i].key, prefix)) {
            page->entries[kept++] = page->entries[i];
        } else {
            free(page->entries[i].key);
            free(page->entries[i].version);
        }
    }
    page->count = kept;
}

int s3_list(struct store *store, const char *prefix, struct page *page, struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "GET"};
    strings_split(&request.query, "list-type=2 encoding-type=url", " ");
    bool by_directory = s3_dialect_of(store)->lists_only_directories;
    const char *slash = strrchr(prefix, '/');
    AUTO_FREE char *directory = text_slice(prefix, slash ? (size_t)(slash + 1 - prefix) : 0);
    strings_take(&request.query, url_parameter("prefix", by_directory ? directory : prefix));
    if (page->cursor)
        strings_add(&request.query, page->cursor);
    else if (page->start_after)
        strings_take(&request.query, url_parameter("start-after", page->start_after));
    if (page->stops_at_directories)
        strings_add(&request.query, "delimiter=%2F");
    if (request_send(store, &request, call) < 0 ||
        s3_read_page(&request.response.body, page, &call->error) < 0)
        return -1;
    if (by_directory)
        keep_prefix(page, prefix);
    /* These two list in the order of a walk through directories, and not in that of keys. */
    enum s3_server server = s3_read_server(&request.response);
    if (by_directory || server == SERVER_RCLONE || server == SERVER_SEAWEEDFS)
        page->can_be_divided = false;
    return 0;
}

/* SeaweedFS answers the GET of a directory as it does that of an empty object. */
static bool may_be_directory(const struct http_response *response)
{
    return response->status == 200 && text_equal(http_header(response, "content-length"), "0") &&
           s3_read_server(response) == SERVER_SEAWEEDFS;
}

static int describe_content(struct store *store, const struct http_response *response,
                            struct object *object, struct error *error)
{
    return may_be_directory(response) ? error_set(error, "it may be a directory")
                                      : s3_describe(store, response, object, error);
}

/* A HEAD tells the two apart. */
static int get_empty(struct store *store, const struct read_request *read,
                     const struct receiver *receiver, struct call *call)
{
    struct object object;
    if (s3_stat(store, read->key, &object, call) < 0)
        return -1;
    if (object.size > 0 || read->length > 0)
        return error_set_kind(&call->error, ERROR_CHANGED, "the object changed while it was read");
    return receiver->begin && receiver->begin(receiver->context, &object, &call->error) < 0 ? -1
                                                                                            : 0;
}

int s3_get(struct store *store, const struct read_request *read, const struct receiver *receiver,
           struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "GET", .key = read->key};
    struct get_reply reading = {store, read, receiver, describe_content};
    struct http_sink sink = get_prepare(&reading, &request.headers);
    request.sink = &sink;
    add_read_headers(store, &request, read->length == 0);
    int result = get_result(&reading, send_read(store, &request, call));
    return result < 0 && may_be_directory(&request.response)
               ? get_empty(store, read, receiver, call)
               : result;
}

int s3_part_size(struct store *store, const char *key, const struct object *object, unsigned number,
                 uint64_t *size, struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "HEAD", .key = key};
    strings_take(&request.query, text_format("partNumber=%u", number));
    HEADER_LIST_JOIN(&request.headers, "if-match:", object->version);
    *size = 0;
    if (request_send(store, &request, call) < 0)
        return call->error.kind == ERROR_FAILED && request.response.status >= 400 ? 0 : -1;
    /* A server that ignores the question describes the whole object. */
    if (!text_to_number(http_header(&request.response, "content-length"), size) ||
        *size >= object->size)
        *size = 0;
    return 0;
}
