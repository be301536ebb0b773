/* The store operations, in S3's protocol. */
#include "common/units.h"
#include "net/xml.h"
#include "plan/url.h"
#include "stores/get.h"
#include "stores/s3_protocol.h"
#include "stores/s3_reply.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Some servers say nothing while they assemble an object, so a large one gets more time. */
#define ASSEMBLED_PER_SECOND (4 * MIB)
#define LONGEST_ASSEMBLY 600.0

static const struct payload EMPTY = {.bytes = ""};

static const struct s3_dialect *dialect_of(const struct store *store)
{
    return ((const struct s3_store *)store)->dialect;
}

static int describe(struct store *store, const struct http_response *response,
                    struct object *object, struct error *error)
{
    const struct s3_dialect *dialect = dialect_of(store);
    if (store_read_object(response, dialect->attempt_id_header, dialect->part_size_header, object,
                          error) < 0)
        return -1;
    if (!(dialect->has_opaque_etags ? s3_read_stated_checksum
                                    : s3_read_checksum)(response, &object->checksum))
        object->checksum = (struct checksum){0};
    return 0;
}

static void add_read_headers(const struct store *store, struct request *request, bool is_whole)
{
    const struct s3_dialect *dialect = dialect_of(store);
    if (dialect->read_header)
        header_list_add(&request->headers, dialect->read_header);
    if (dialect->whole_read_header && is_whole)
        header_list_add(&request->headers, dialect->whole_read_header);
}

static int s3_stat(struct store *store, const char *key, struct object *object, struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "HEAD", .key = key};
    add_read_headers(store, &request, true);
    if (request_send(store, &request, call) == 0)
        return describe(store, &request.response, object, &call->error);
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

static int s3_list(struct store *store, const char *prefix, struct page *page, struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "GET"};
    strings_split(&request.query, "list-type=2 encoding-type=url", " ");
    bool by_directory = dialect_of(store)->lists_only_directories;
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
    if (by_directory) {
        keep_prefix(page, prefix);
        page->can_be_divided = false;
    }
    return 0;
}

static int s3_get(struct store *store, const struct read_request *read,
                  const struct receiver *receiver, struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "GET", .key = read->key};
    struct get_reply reading = {store, read, receiver, describe};
    struct http_sink sink = get_prepare(&reading, &request.headers);
    request.sink = &sink;
    add_read_headers(store, &request, read->length == 0);
    return get_result(&reading, request_send(store, &request, call));
}

static int s3_part_size(struct store *store, const char *key, const struct object *object,
                        unsigned number, uint64_t *size, struct call *call)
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

static void describe_upload(const struct store *store, struct request *request,
                            const struct upload *upload)
{
    const struct s3_dialect *dialect = dialect_of(store);
    store_describe_upload(store, upload, dialect->attempt_id_header, dialect->part_size_header,
                          &request->headers);
}

/* Swift refuses the condition. The engine has looked before it writes, so we go on without. */
static int send_creation(struct store *store, struct request *request, bool only_new,
                         struct call *call)
{
    struct s3_store *s3 = (struct s3_store *)store;
    if (!only_new || s3->refuses_conditions)
        return request_send(store, request, call);
    header_list_add(&request->headers, s3->dialect->create_only_header);
    int result = request_send(store, request, call);
    if (request->response.status != 501)
        return result;
    s3->refuses_conditions = true;
    request->headers.lines[--request->headers.count] = NULL;
    return request_send(store, request, call);
}

static int s3_put(struct store *store, const struct upload *upload, unsigned number,
                  const struct payload *payload, const struct checksum *checksum, char **receipt,
                  struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "PUT", .key = upload->key, .payload = payload};
    bool by_crc = checksum->algorithm == CHECKSUM_CRC32C;
    struct checksum_text digest = checksum_base64(checksum);
    HEADER_LIST_JOIN(&request.headers,
                     by_crc ? "x-amz-checksum-crc32c:" : "content-md5:", digest.text);
    if (number > 0) {
        strings_take(&request.query, text_format("partNumber=%u", number));
        strings_take(&request.query, url_parameter("uploadId", upload->id));
    } else {
        describe_upload(store, &request, upload);
    }
    if (send_creation(store, &request, upload->only_new && number == 0, call) < 0)
        return -1;
    const char *etag = http_header(&request.response, "etag");
    struct checksum stored;
    if (!etag)
        return error_set(&call->error, "the reply has no ETag; is the endpoint S3?");
    if (!by_crc && s3_read_md5(&request.response, &stored) && stored.parts == 0 &&
        !checksum_matches(checksum, &stored, 1))
        return error_set_kind(&call->error, ERROR_TRANSIENT,
                              "the server stored other bytes than were sent (MD5 mismatch)");
    if (receipt)
        text_replace(receipt,
                     text_format("%s%s%s", etag, by_crc ? " " : "", by_crc ? digest.text : ""));
    return 0;
}

static int s3_begin(struct store *store, struct upload *upload, struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "POST", .key = upload->key, .payload = &EMPTY};
    uint64_t largest = dialect_of(store)->largest_object ?: S3_MOST_PARTS * upload->part_size;
    if (upload->size > largest && largest > 0)
        return error_set(&call->error, "the store takes no object larger than %s",
                         units_size(largest).text);
    upload->algorithm = store->algorithm ?: upload->algorithm;
    strings_add(&request.query, "uploads=");
    describe_upload(store, &request, upload);
    if (upload->algorithm == CHECKSUM_CRC32C)
        header_list_add(&request.headers, "x-amz-checksum-algorithm:CRC32C");
    if (request_send(store, &request, call) < 0)
        return -1;
    text_replace(&upload->id,
                 xml_find(&request.response.body, "InitiateMultipartUploadResult/UploadId"));
    return upload->id ? 0 : request_explain(&request, &call->error);
}

/* An earlier try may have completed the upload without our hearing of it. */
static bool is_complete(struct store *store, const struct upload *upload, char *const *receipts,
                        size_t count, const struct call *call)
{
    AUTO_FREE struct checksum *parts = memory_new(count * sizeof(*parts));
    for (size_t i = 0; i < count; i++) {
        const char *etag = receipts[i] + (*receipts[i] == '"');
        if (!checksum_from_hex(CHECKSUM_MD5, etag, strcspn(etag, "\" "), &parts[i]))
            return false;
    }
    AUTO_REQUEST struct request request = {.method = "HEAD", .key = upload->key};
    struct checksum stored;
    return request_send(store, &request, &(struct call){.cancelled = call->cancelled}) == 0 &&
           s3_read_md5(&request.response, &stored) && stored.parts == count &&
           checksum_matches(&stored, parts, count);
}

/* Not every server honours the condition, and the engine's look may be hours old by now. */
static int check_still_new(struct store *store, const struct upload *upload, struct call *call)
{
    struct object object;
    if (s3_stat(store, upload->key, &object, call) < 0)
        return call->error.kind == ERROR_ABSENT ? 0 : -1;
    return text_equal(object.attempt_id, upload->attempt_id)
               ? 0
               : error_set_kind(&call->error, ERROR_CHANGED, "it exists by now");
}

static int s3_finish(struct store *store, const struct upload *upload, char *const *receipts,
                     size_t count, struct call *call)
{
    bool is_guarded = store->honours_only_new && !store->creates_only_whole;
    if (upload->only_new && !is_guarded && check_still_new(store, upload, call) < 0)
        return -1;
    AUTO_BUFFER struct buffer body = {0};
    buffer_add_text(&body, "<CompleteMultipartUpload>");
    for (size_t i = 0; i < count; i++) {
        buffer_add_format(&body, "<Part><PartNumber>%zu</PartNumber><ETag>", i + 1);
        const char *crc = upload->algorithm == CHECKSUM_CRC32C ? strrchr(receipts[i], ' ') : NULL;
        AUTO_FREE char *etag =
            text_slice(receipts[i], crc ? (size_t)(crc - receipts[i]) : strlen(receipts[i]));
        xml_add_escaped(&body, etag);
        buffer_add_text(&body, "</ETag>");
        if (crc)
            buffer_add_format(&body, "<ChecksumCRC32C>%s</ChecksumCRC32C>", crc + 1);
        buffer_add_text(&body, "</Part>");
    }
    buffer_add_text(&body, "</CompleteMultipartUpload>");
    struct payload payload = {.bytes = body.data, .length = body.length};
    double assembly = (double)count * (double)upload->part_size / ASSEMBLED_PER_SECOND;
    AUTO_REQUEST struct request request = {.method = "POST",
                                           .key = upload->key,
                                           .payload = &payload,
                                           .timeout = MIN(assembly, LONGEST_ASSEMBLY)};
    strings_take(&request.query, url_parameter("uploadId", upload->id));
    header_list_add(&request.headers, "content-type:application/xml");
    if (send_creation(store, &request, upload->only_new && !store->creates_only_whole, call) < 0)
        return text_equal(request.code, "NoSuchUpload") &&
                       is_complete(store, upload, receipts, count, call)
                   ? 0
                   : -1;
    AUTO_FREE char *success = xml_find(&request.response.body, "CompleteMultipartUploadResult");
    return success ? 0 : request_explain(&request, &call->error);
}

static int s3_abort(struct store *store, const struct upload *upload, struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "DELETE", .key = upload->key};
    strings_take(&request.query, url_parameter("uploadId", upload->id));
    return request_send(store, &request, call) < 0 && request.response.status != 404 ? -1 : 0;
}

/* Beginning an upload takes the right to write. Aborting takes another, and can be done without. */
static int s3_try_write(struct store *store, const char *key, struct call *call)
{
    struct upload upload = {.key = key};
    int result = s3_begin(store, &upload, call);
    if (result == 0)
        s3_abort(store, &upload, &(struct call){0});
    free(upload.id);
    return result;
}

/* Any other refusal may be a passing fault, which shows nothing. */
static bool names_a_checksum(const struct error *error)
{
    return text_starts(error->text, "BadDigest ") || text_starts(error->text, "InvalidDigest ") ||
           text_starts(error->text, "XAmzContentChecksumMismatch ");
}

/*
 * Content-MD5 is the one checksum that every server enforces. Some refuse a CRC and some ignore it,
 * so one is used only after the server has refused a wrong one and taken the right one.
 */
static bool passes_crc_trial(struct store *store, const char *key, struct call *call)
{
    struct upload upload = {.key = key, .algorithm = CHECKSUM_CRC32C};
    struct payload payload = {.bytes = "trial", .length = 5};
    struct checksum right = checksum_of(CHECKSUM_CRC32C, payload.bytes, payload.length);
    struct checksum wrong = right;
    wrong.bytes[0] ^= 1;
    if (s3_begin(store, &upload, call) < 0)
        return false;
    bool passes = s3_put(store, &upload, 1, &payload, &wrong, NULL, call) < 0 &&
                  names_a_checksum(&call->error) &&
                  s3_put(store, &upload, 1, &payload, &right, NULL, call) == 0;
    s3_abort(store, &upload, &(struct call){0});
    free(upload.id);
    return passes;
}

static bool s3_checks_crc(struct store *store, const char *key, bool waits, struct call *call)
{
    struct s3_store *s3 = (struct s3_store *)store;
    if (!s3->dialect->signing_name || store->algorithm)
        return false;
    if (s3->crc_was_tried)
        return s3->checks_crc;
    if ((waits ? pthread_mutex_lock : pthread_mutex_trylock)(&s3->trial_lock) != 0)
        return false;
    if (!s3->crc_was_tried)
        s3->checks_crc = passes_crc_trial(store, key, call);
    s3->crc_was_tried = true;
    pthread_mutex_unlock(&s3->trial_lock);
    return s3->checks_crc;
}

static int s3_remove(struct store *store, const char *key, struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "DELETE", .key = key};
    return request_send(store, &request, call) < 0 && call->error.kind != ERROR_ABSENT ? -1 : 0;
}

const struct store_operations S3_OPERATIONS = {
    .stat = s3_stat,
    .list = s3_list,
    .get = s3_get,
    .part_size = s3_part_size,
    .put = s3_put,
    .checks_crc = s3_checks_crc,
    .begin = s3_begin,
    .finish = s3_finish,
    .abort = s3_abort,
    .try_write = s3_try_write,
    .remove = s3_remove,
    .free = s3_store_free,
};
