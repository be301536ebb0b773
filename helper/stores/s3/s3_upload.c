#include "stores/s3/s3_upload.h"

#include "common/units.h"
#include "net/xml.h"
#include "plan/url.h"
#include "stores/s3/s3_protocol.h"
#include "stores/s3/s3_read.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Some servers say nothing while they assemble an object, so a large one gets more time. */
#define ASSEMBLED_PER_SECOND (4 * MIB)
#define LONGEST_ASSEMBLY 600.0

static const struct payload EMPTY = {.bytes = ""};
static const struct payload TRIAL = {.bytes = "trial", .length = 5};

/* Whether the ETag that an object is about to get may turn out to be no checksum. */
static bool doubts_etags(const struct store *store)
{
    enum s3_server server = ((const struct s3_store *)store)->server;
    bool is_like_aws = !store->endpoint || server == SERVER_CEPH_OR_SWIFT || server == SERVER_MINIO;
    return store->has_opaque_etags || (!is_like_aws && !s3_dialect_of(store)->has_opaque_etags);
}

/* A server that checks CRCs also keeps them. */
bool s3_wants_digest(const struct store *store, const struct upload *upload)
{
    return store->has_opaque_etags || (doubts_etags(store) && upload->algorithm != CHECKSUM_CRC32C);
}

static void describe_upload(const struct store *store, struct request *request,
                            const struct upload *upload, const struct checksum *digest)
{
    const struct s3_dialect *dialect = s3_dialect_of(store);
    store_describe_upload(store, upload, &dialect->metadata, &request->headers);
    if (!digest->algorithm)
        return;
    uint64_t size = request->payload->length ?: upload->size;
    header_list_take(&request->headers,
                     text_format(S3_DIGEST_HEADER ":%" PRIu64 " %s=%s", size,
                                 digest->algorithm == CHECKSUM_MD5 ? "md5" : "crc32c",
                                 checksum_base64(digest).text));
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

static int check_etag(struct s3_store *s3, const struct http_response *response,
                      const struct checksum *sent, struct error *error)
{
    struct checksum stored;
    if (s3->store.has_opaque_etags || !s3_read_md5(response, &stored) || stored.parts > 0)
        return 0;
    if (checksum_matches(sent, &stored, 1)) {
        s3->has_given_md5 = true;
        return 0;
    }
    if (s3->has_given_md5 || !atomic_exchange(&s3->has_given_other_etag, true))
        return error_set_kind(error, ERROR_TRANSIENT,
                              "the server stored other bytes than were sent (MD5 mismatch)");
    return error_set(error, "the server's ETags are not the MD5 of what was sent; if that is "
                            "its way, " OPAQUE_ETAG_ADVICE);
}

/* With KMS, the right to encrypt is enough for a whole object, but not for a part. */
static int explain_refused_part(struct s3_store *s3, const struct request *request,
                                struct error *error)
{
    if (!s3->uses_kms || !text_equal(request->code, "AccessDenied"))
        return -1;
    s3->store.denies_parts = true;
    return error_append(error, "; an upload in parts needs kms:Decrypt on the bucket's key");
}

/* `rclone serve s3` would make an empty file of the marker, and nothing could go below it. */
static bool drops_directories(struct s3_store *s3, const char *marker, const struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "HEAD", .key = marker};
    if (s3->store.endpoint && s3->server == SERVER_UNSEEN &&
        request_try(&s3->store, &request, &(struct call){.cancelled = call->cancelled}) == 0)
        s3->server = s3_read_server(&request.response);
    if (s3->server == SERVER_RCLONE)
        s3->store.drops_directories = true;
    return s3->store.drops_directories;
}

int s3_put(struct store *store, const struct upload *upload, unsigned number,
           const struct payload *payload, const struct checksum *checksum, char **receipt,
           struct call *call)
{
    struct s3_store *s3 = (struct s3_store *)store;
    if (payload->length == 0 && text_ends(upload->key, "/") &&
        drops_directories(s3, upload->key, call))
        return 0;
    AUTO_REQUEST struct request request = {.method = "PUT", .key = upload->key, .payload = payload};
    bool by_crc = checksum->algorithm == CHECKSUM_CRC32C;
    struct checksum_text digest = checksum_base64(checksum);
    HEADER_LIST_JOIN(&request.headers,
                     by_crc ? "x-amz-checksum-crc32c:" : "content-md5:", digest.text);
    if (number > 0) {
        strings_take(&request.query, text_format("partNumber=%u", number));
        strings_take(&request.query, url_parameter("uploadId", upload->id));
    } else {
        describe_upload(store, &request, upload,
                        doubts_etags(store) ? checksum : &(struct checksum){0});
    }
    if (send_creation(store, &request, upload->only_new && number == 0, call) < 0)
        return number > 0 ? explain_refused_part(s3, &request, &call->error) : -1;
    const char *etag = http_header(&request.response, "etag");
    if (!etag)
        return error_set(&call->error, "the reply has no ETag; is the endpoint S3?");
    if (!by_crc && check_etag(s3, &request.response, checksum, &call->error) < 0)
        return -1;
    if (receipt)
        text_replace(receipt,
                     text_format("%s%s%s", etag, by_crc ? " " : "", by_crc ? digest.text : ""));
    return 0;
}

static void learn_from_begin(struct s3_store *s3, const struct http_response *response)
{
    if (text_starts(FIRST_OF(http_header(response, "x-amz-server-side-encryption"), ""), "aws:kms"))
        s3->uses_kms = true;
    s3->server = s3_read_server(response);
}

int s3_begin(struct store *store, struct upload *upload, struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "POST", .key = upload->key, .payload = &EMPTY};
    uint64_t largest = s3_dialect_of(store)->largest_object ?: S3_MOST_PARTS * upload->part_size;
    if (upload->size > largest && largest > 0)
        return error_set(&call->error, "the store takes no object larger than %s",
                         units_size(largest).text);
    upload->algorithm = store->algorithm ?: upload->algorithm;
    strings_add(&request.query, "uploads=");
    describe_upload(store, &request, upload, &upload->digest);
    if (upload->algorithm == CHECKSUM_CRC32C)
        header_list_add(&request.headers, "x-amz-checksum-algorithm:CRC32C");
    if (request_send(store, &request, call) < 0)
        return -1;
    learn_from_begin((struct s3_store *)store, &request.response);
    const struct buffer *reply = &request.response.body;
    /* The second is how `rclone serve s3` spells it. */
    text_replace(&upload->id, xml_find(reply, "InitiateMultipartUploadResult/UploadId")
                                  ?: xml_find(reply, "InitiateMultipartUpload/UploadId"));
    return upload->id ? 0 : request_explain(&request, &call->error);
}

static bool is_md5_of_parts(const struct http_response *response, char *const *receipts,
                            size_t count)
{
    AUTO_FREE struct checksum *parts = memory_new(count * sizeof(*parts));
    for (size_t i = 0; i < count; i++) {
        const char *etag = receipts[i] + (*receipts[i] == '"');
        if (!checksum_from_hex(CHECKSUM_MD5, etag, strcspn(etag, "\" "), &parts[i]))
            return false;
    }
    struct checksum stored;
    return s3_read_md5(response, &stored) && stored.parts == count &&
           checksum_matches(&stored, parts, count);
}

/* An earlier try may have completed the upload without our hearing of it. */
static bool is_complete(struct store *store, const struct upload *upload, char *const *receipts,
                        size_t count, const struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "HEAD", .key = upload->key};
    struct call look = {.cancelled = call->cancelled};
    struct object object;
    if (request_send(store, &request, &look) < 0)
        return false;
    return is_md5_of_parts(&request.response, receipts, count) ||
           (upload->digest.algorithm &&
            s3_describe(store, &request.response, &object, &look.error) == 0 &&
            object.checksum_origin == CHECKSUM_FROM_METADATA &&
            text_equal(object.attempt_id, FIRST_OF(upload->attempt_id, "")) &&
            checksum_matches(&upload->digest, &object.checksum, 1));
}

/*
 * Metadata is fixed when an upload begins, and a stream's digest is not known then. If the ETag has
 * turned out to be no checksum, the object is copied onto itself with the digest. It is stored
 * already, so a server that refuses this fails nothing.
 */
static int add_late_digest(struct store *store, const struct upload *upload, char *const *receipts,
                           size_t count, double timeout, struct call *call)
{
    struct call attempt = {.cancelled = call->cancelled};
    AUTO_REQUEST struct request head = {.method = "HEAD", .key = upload->key};
    struct object object;
    if (upload->size > LARGEST_WHOLE_OBJECT || request_send(store, &head, &attempt) < 0 ||
        s3_describe(store, &head.response, &object, &attempt.error) < 0 ||
        object.size != upload->size ||
        !text_equal(object.attempt_id, FIRST_OF(upload->attempt_id, "")) ||
        (!store->has_opaque_etags && is_md5_of_parts(&head.response, receipts, count)))
        return 0;
    AUTO_REQUEST struct request copy = {
        .method = "PUT", .key = upload->key, .payload = &EMPTY, .timeout = timeout};
    AUTO_BUFFER struct buffer source = {0};
    buffer_add_format(&source, "x-amz-copy-source:/%s/", ((struct s3_store *)store)->bucket);
    url_add_encoded(&source, upload->key, true);
    header_list_add(&copy.headers, source.data);
    header_list_add(&copy.headers, "x-amz-metadata-directive:REPLACE");
    if (*object.version == '"')
        HEADER_LIST_JOIN(&copy.headers, "x-amz-copy-source-if-match:", object.version);
    describe_upload(store, &copy, upload, &upload->digest);
    if (request_send(store, &copy, &attempt) == 0 &&
        s3_stat(store, upload->key, &object, &attempt) == 0 && object.size != upload->size)
        return error_set(&call->error, "the server damaged the object in copying it onto itself");
    return 0;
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

int s3_finish(struct store *store, const struct upload *upload, char *const *receipts, size_t count,
              struct call *call)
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
    if (send_creation(store, &request, upload->only_new && !store->creates_only_whole, call) < 0) {
        if (!text_equal(request.code, "NoSuchUpload") ||
            !is_complete(store, upload, receipts, count, call))
            return -1;
    } else {
        AUTO_FREE char *success = xml_find(&request.response.body, "CompleteMultipartUploadResult");
        if (!success)
            return request_explain(&request, &call->error);
    }
    return upload->digest_is_late
               ? add_late_digest(store, upload, receipts, count, request.timeout, call)
               : 0;
}

int s3_abort(struct store *store, const struct upload *upload, struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "DELETE", .key = upload->key};
    strings_take(&request.query, url_parameter("uploadId", upload->id));
    return request_send(store, &request, call) < 0 && request.response.status != 404 ? -1 : 0;
}

/*
 * Beginning an upload takes the right to write. Aborting takes another, and can be done without.
 * Under KMS a part takes a third, so one is sent to set `denies_parts`.
 */
int s3_try_write(struct store *store, const char *key, struct call *call)
{
    struct upload upload = {.key = key};
    int result = s3_begin(store, &upload, call);
    if (result == 0 && ((struct s3_store *)store)->uses_kms) {
        struct checksum checksum =
            checksum_of(upload.algorithm ?: CHECKSUM_MD5, TRIAL.bytes, TRIAL.length);
        if (s3_put(store, &upload, 1, &TRIAL, &checksum, NULL, call) < 0 && !store->denies_parts)
            result = -1;
    }
    if (upload.id)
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
    struct checksum right = checksum_of(CHECKSUM_CRC32C, TRIAL.bytes, TRIAL.length);
    struct checksum wrong = right;
    wrong.bytes[0] ^= 1;
    if (s3_begin(store, &upload, call) < 0)
        return false;
    bool passes = s3_put(store, &upload, 1, &TRIAL, &wrong, NULL, call) < 0 &&
                  names_a_checksum(&call->error) &&
                  s3_put(store, &upload, 1, &TRIAL, &right, NULL, call) == 0;
    s3_abort(store, &upload, &(struct call){0});
    free(upload.id);
    return passes;
}

bool s3_checks_crc(struct store *store, const char *key, bool waits, struct call *call)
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
