/* The store operations, in Azure Blob Storage's protocol. */
#include "net/base64.h"
#include "plan/url.h"
#include "stores/azure/blob_protocol.h"
#include "stores/azure/blob_reply.h"
#include "stores/get.h"

#include <stdlib.h>
#include <string.h>

/* Azure keeps no checksum of a blob that came in blocks, so we keep the MD5 of their MD5s. */
#define PARTS_MD5_HEADER "x-ms-meta-sstagepartsdigest"
#define FOLDER_HEADER "x-ms-meta-" BLOB_FOLDER
#define BLOCK_BLOB "x-ms-blob-type:BlockBlob"
#define ONLY_NEW "if-none-match:*"
/* All block ids of a blob must be as long. This makes ours as long as a UUID, like most tools'. */
#define SESSION_DIGITS 30

static const struct metadata_headers METADATA = {
    "x-ms-meta-sstagewriter", "x-ms-meta-sstagepartsize", "x-ms-meta-sstagemode"};

static int describe(struct store *store, const struct http_response *response,
                    struct object *object, struct error *error)
{
    (void)store;
    if (text_is_true(http_header(response, FOLDER_HEADER)))
        return error_set_kind(error, ERROR_ABSENT, "it is a directory");
    if (store_read_object(response, &METADATA, object, error) < 0)
        return -1;
    if (store_read_digest(response, "content-md5", "", CHECKSUM_MD5, &object->checksum))
        return 0;
    if (object->part_size > 0 &&
        store_read_digest(response, PARTS_MD5_HEADER, "", CHECKSUM_MD5, &object->checksum))
        object->checksum.parts =
            (unsigned)((object->size + object->part_size - 1) / object->part_size);
    return 0;
}

static int blob_stat(struct store *store, const char *key, struct object *object, struct call *call)
{
    AUTO_REQUEST struct request request = {"HEAD", key};
    return request_send(store, &request, call) < 0
               ? -1
               : describe(store, &request.response, object, &call->error);
}

static bool has_folder(struct store *store, const char *key, struct call *call)
{
    AUTO_REQUEST struct request request = {"HEAD", key};
    return request_send(store, &request, &(struct call){.cancelled = call->cancelled}) == 0 &&
           text_is_true(http_header(&request.response, FOLDER_HEADER));
}

/* A directory's blob has no slash, so the listing of an empty one does not show that it exists. */
static void add_empty_folder(struct store *store, const char *prefix, struct page *page,
                             struct call *call)
{
    AUTO_FREE char *key = text_ends(prefix, "/") ? text_slice(prefix, strlen(prefix) - 1) : NULL;
    if (key && has_folder(store, key, call))
        *ARRAY_APPEND(page->entries, page->count) = (struct listed){text_copy(prefix)};
}

static int blob_list(struct store *store, const char *prefix, struct page *page, struct call *call)
{
    AUTO_REQUEST struct request request = {"GET"};
    strings_split(&request.query, "restype=container comp=list include=metadata", " ");
    if (*prefix)
        strings_take(&request.query, url_parameter("prefix", prefix));
    if (page->cursor)
        strings_add(&request.query, page->cursor);
    if (page->stops_at_directories)
        strings_add(&request.query, "delimiter=%2F");
    bool is_first = !page->cursor;
    if (request_send(store, &request, call) < 0 ||
        blob_read_page(&request.response.body, page, &call->error) < 0)
        return -1;
    if (is_first && page->count + page->directories.count == 0 && !page->cursor)
        add_empty_folder(store, prefix, page, call);
    return 0;
}

static int blob_get(struct store *store, const struct read_request *read,
                    const struct receiver *receiver, struct call *call)
{
    AUTO_REQUEST struct request request = {"GET", read->key};
    struct get_reply reading = {store, read, receiver, describe};
    struct http_sink sink = get_prepare(&reading, &request.headers);
    request.sink = &sink;
    return get_result(&reading, request_send(store, &request, call));
}

static char *block_id(const struct upload *upload, size_t number)
{
    AUTO_FREE char *name = text_format("%s%06zu", upload->id, number);
    return base64_encode(name, strlen(name));
}

static void describe_upload(struct store *store, const struct upload *upload,
                            struct header_list *headers)
{
    store_describe_upload(store, upload, &METADATA, headers);
    if (upload->only_new)
        header_list_add(headers, ONLY_NEW);
}

static int send_write(struct store *store, struct request *request, const struct checksum *md5,
                      struct call *call)
{
    const char *key = request->key;
    if (strchr(key, '\\') || strstr(key, "./") || text_ends(key, "."))
        return error_set(&call->error,
                         "Azure would store it under another name: it turns a backslash into a "
                         "slash, and drops a dot at the end of a name; rename or pack it");
    const struct strings *settings = &((struct blob_store *)store)->write_headers;
    struct checksum_text digest = checksum_base64(md5);
    header_list_append(&request->headers, settings->items, settings->count);
    HEADER_LIST_JOIN(&request->headers, "content-md5:", digest.text);
    return request_send(store, request, call);
}

/* Its blob is named as a file would be, and must not replace one. */
static int put_folder(struct store *store, const char *marker, const struct payload *payload,
                      const struct checksum *checksum, struct call *call)
{
    AUTO_FREE char *key = text_slice(marker, strlen(marker) - 1);
    AUTO_REQUEST struct request request = {"PUT", key, .payload = payload};
    header_list_add(&request.headers, BLOCK_BLOB);
    header_list_add(&request.headers, ONLY_NEW);
    header_list_add(&request.headers, FOLDER_HEADER ":true");
    if (send_write(store, &request, checksum, call) == 0)
        return 0;
    if (request.response.status != 409 && request.response.status != 412)
        return -1;
    return has_folder(store, key, call)
               ? 0
               : error_set(&call->error, "a blob has the name of this directory");
}

static bool uses_signature(const struct request *request)
{
    return request->credentials && request->credentials->fields[CREDENTIAL_QUERY];
}

static int send_block(struct store *store, struct request *request, const char *id,
                      const struct checksum *md5, struct call *call)
{
    strings_add(&request->query, "comp=block");
    strings_take(&request->query, url_parameter("blockid", id));
    if (send_write(store, request, md5, call) == 0)
        return 0;
    if (uses_signature(request) && text_equal(request->code, "AuthorizationPermissionMismatch"))
        error_append(&call->error, "; a large file goes in blocks, for which a SAS needs the "
                                   "permission to write (w), and not only to create (c)");
    return -1;
}

static int blob_put(struct store *store, const struct upload *upload, unsigned number,
                    const struct payload *payload, const struct checksum *checksum, char **receipt,
                    struct call *call)
{
    /* A directory's marker cannot end in a slash where there is a hierarchical namespace. */
    if (text_ends(upload->key, "/"))
        return put_folder(store, upload->key, payload, checksum, call);
    AUTO_REQUEST struct request request = {"PUT", upload->key, .payload = payload};
    AUTO_FREE char *id = number > 0 ? block_id(upload, number) : NULL;
    if (!id) {
        header_list_add(&request.headers, BLOCK_BLOB);
        describe_upload(store, upload, &request.headers);
    }
    if ((id ? send_block(store, &request, id, checksum, call)
            : send_write(store, &request, checksum, call)) < 0)
        return -1;
    if (receipt)
        text_replace(receipt, text_copy(checksum_base64(checksum).text));
    return 0;
}

static int blob_begin(struct store *store, struct upload *upload, struct call *call)
{
    (void)store, (void)call;
    char session[SESSION_DIGITS + 1];
    text_random(session, sizeof(session));
    text_replace(&upload->id, text_copy(session));
    return 0;
}

static int blob_finish(struct store *store, const struct upload *upload, char *const *receipts,
                       size_t count, struct call *call)
{
    AUTO_BUFFER struct buffer body = {0};
    AUTO_BUFFER struct buffer digests = {0};
    buffer_add_text(&body, "<?xml version=\"1.0\" encoding=\"utf-8\"?><BlockList>");
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *id = block_id(upload, i + 1);
        buffer_add_format(&body, "<Latest>%s</Latest>", id);
        base64_decode(receipts[i], strlen(receipts[i]), &digests);
    }
    buffer_add_text(&body, "</BlockList>");
    struct checksum of_parts = checksum_of(CHECKSUM_MD5, digests.data, digests.length);
    struct checksum of_body = checksum_of(CHECKSUM_MD5, body.data, body.length);
    struct payload payload = {.bytes = body.data, .length = body.length};
    AUTO_REQUEST struct request request = {"PUT", upload->key, .payload = &payload};
    strings_add(&request.query, "comp=blocklist");
    describe_upload(store, upload, &request.headers);
    header_list_take(&request.headers,
                     text_format(PARTS_MD5_HEADER ":%s", checksum_base64(&of_parts).text));
    return send_write(store, &request, &of_body, call);
}

/* Azure discards blocks that are not committed within a week, and has no other way. */
static int blob_abort(struct store *store, const struct upload *upload, struct call *call)
{
    (void)store, (void)upload, (void)call;
    return 0;
}

/* InvalidOperation is Azurite's name for it. */
static bool had_wrong_md5(const struct request *request)
{
    return text_equal(request->code, "Md5Mismatch") ||
           text_equal(request->code, "InvalidOperation");
}

/* A SAS may allow new blobs and yet no blocks. Its text need not say so, if it names a policy. */
static int try_block(struct store *store, const char *key, struct call *call)
{
    AUTO_REQUEST struct request request = {"PUT", key,
                                           .payload = &(struct payload){.bytes = "", .length = 1}};
    struct upload upload = {0};
    blob_begin(store, &upload, call);
    AUTO_FREE char *id = block_id(&upload, 1);
    free(upload.id);
    int result = send_block(store, &request, id, &(struct checksum){CHECKSUM_MD5}, call);
    return had_wrong_md5(&request) || call->error.kind == ERROR_FAILED ? 0 : result;
}

/* A write that can only fail, on its checksum or its condition: but rights are checked first. */
static int blob_try_write(struct store *store, const char *key, struct call *call)
{
    AUTO_REQUEST struct request request = {"PUT", key,
                                           .payload = &(struct payload){.bytes = "", .length = 0}};
    header_list_add(&request.headers, BLOCK_BLOB);
    header_list_add(&request.headers, "if-match:\"0x0\"");
    int result = send_write(store, &request, &(struct checksum){CHECKSUM_MD5}, call);
    long status = request.response.status;
    bool had_the_right = status == 412 || text_equal(request.code, "BlobNotFound") ||
                         had_wrong_md5(&request) || (status == 409 && has_folder(store, key, call));
    if (result < 0 && !had_the_right)
        return -1;
    return uses_signature(&request) ? try_block(store, key, call) : 0;
}

static int blob_remove(struct store *store, const char *key, struct call *call)
{
    /* A directory's marker has no final slash here. */
    AUTO_FREE char *name = text_slice(key, strlen(key) - text_ends(key, "/"));
    AUTO_REQUEST struct request request = {"DELETE", name};
    return request_send(store, &request, call) < 0 && call->error.kind != ERROR_ABSENT ? -1 : 0;
}

static void blob_free(struct store *store)
{
    struct blob_store *blob = (struct blob_store *)store;
    free(blob->container_url);
    strings_free(&blob->write_headers);
}

const struct store_operations BLOB_OPERATIONS = {
    .stat = blob_stat,
    .list = blob_list,
    .get = blob_get,
    .put = blob_put,
    .begin = blob_begin,
    .finish = blob_finish,
    .abort = blob_abort,
    .try_write = blob_try_write,
    .remove = blob_remove,
    .free = blob_free,
};
