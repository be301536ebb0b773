/* Any web server, for reading. A key is the path of a URL with its query. */
#include "auth/header_list.h"
#include "stores/get.h"
#include "stores/open.h"
#include "stores/web/redirects.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_REASON 200

struct web_store {
    struct store store;
    char *origin; /* may hold a password */
    bool is_anonymous;
    struct redirects *redirects;
};

static int describe(struct store *store, const struct http_response *response,
                    struct object *object, struct error *error)
{
    (void)store, (void)error;
    const char *etag = http_header(response, "etag");
    const char *modified = http_header(response, "last-modified");
    *object = (struct object){.modified = http_date_header(response, "last-modified")};
    object->size_is_unknown =
        !text_to_number(http_header(response, "content-length"), &object->size);
    bool is_strong = etag && *etag == '"' && strlen(etag) < sizeof(object->version);
    text_fit(object->version, sizeof(object->version),
             FIRST_OF(is_strong ? etag : NULL, modified, ""));
    object->only_whole = object->size_is_unknown || !*object->version ||
                         !text_equal(http_header(response, "accept-ranges"), "bytes");
    struct checksum *checksum = &object->checksum;
    if (!store_read_digest(response, "x-goog-hash", "crc32c=", CHECKSUM_CRC32C, checksum) &&
        !store_read_digest(response, "repr-digest", "sha-256=:", CHECKSUM_SHA256, checksum) &&
        !store_read_digest(response, "digest", "sha-256=", CHECKSUM_SHA256, checksum))
        store_read_digest(response, "content-md5", "", CHECKSUM_MD5, checksum);
    /* Google unpacks such an object on the way, and still gives the hash of the packed one. */
    if (text_equal(http_header(response, "x-goog-stored-content-encoding"), "gzip") &&
        !http_header(response, "content-encoding"))
        *checksum = (struct checksum){0};
    return 0;
}

static int fetch(struct web_store *web, const struct credentials *credentials,
                 struct get_reply *reading, struct http_response *response, struct call *call)
{
    AUTO_FREE char *url = text_format("%s/%s", web->origin, reading->read->key);
    AUTO_HEADER_LIST struct header_list headers = {0};
    struct http_sink sink = get_prepare(reading, &headers);
    struct redirected_get request = {
        .url = url,
        .key = reading->read->key,
        .token = credentials_exist(credentials) ? credentials->fields[CREDENTIAL_TOKEN] : NULL,
        .headers = &headers,
        .sink = &sink,
        .uses_netrc = !web->is_anonymous,
        .refuses_pages = true};
    return redirects_get(web->redirects, &web->store, &request, response, call);
}

static int explain(const struct http_response *response, const struct credentials *credentials,
                   struct call *call)
{
    long status = response->status;
    enum error_kind kind = status == 404 || status == 410 ? ERROR_ABSENT
                           : call->pause                  ? ERROR_THROTTLED
                                                          : http_classify(status);
    error_set_kind(&call->error, kind, "HTTP %ld", status);
    if (response->other_host)
        error_append(&call->error, " from %s", response->other_host);
    const char *type = FIRST_OF(http_header(response, "content-type"), "");
    /* A longer one is no message, and a page may quote the URL with its signature. */
    if (kind == ERROR_DENIED && response->body.length > 0 &&
        response->body.length <= LONGEST_REASON && !strchr(response->body.data, '=') &&
        (text_starts(type, "text/plain") || text_starts(type, "application/json")))
        error_append(&call->error, ": %s", text_trim(response->body.data));
    if (response->other_host && status == 401)
        error_append(&call->error, "; a login there needs https, and a valid entry for that "
                                   "machine in ~/.netrc");
    else if (status == 401 && !credentials_exist(credentials))
        error_append(&call->error, "; it needs a token, or a valid entry in ~/.netrc for a Basic "
                                   "login");
    if (kind == ERROR_DENIED && !(response->other_host && status == 401))
        credentials_explain(credentials, &call->error);
    return -1;
}

static int get(struct get_reply *reading, struct call *call)
{
    struct store *store = reading->store;
    struct http_response response = {0};
    const struct credentials *credentials = NULL;
    int result;
    bool renewed = false;
    do
        result = store_credentials(store, &credentials, call) < 0
                     ? -1
                     : fetch((struct web_store *)store, credentials, reading, &response, call);
    while (result == 0 && response.status == 401 && !renewed &&
           (renewed = store_renew(store, credentials, call)));
    if (result == 0 && response.status / 100 != 2)
        result = explain(&response, credentials, call);
    http_response_free(&response);
    return get_result(reading, result);
}

static int web_get(struct store *store, const struct read_request *read,
                   const struct receiver *receiver, struct call *call)
{
    return get(&(struct get_reply){store, read, receiver, describe}, call);
}

static int stop_at_headers(void *copy, const struct object *object, struct error *error)
{
    (void)error;
    *(struct object *)copy = *object;
    return RECEIVER_DECLINES;
}

/* As describe(), but the size is that of the whole file even in the reply for a range. */
static int describe_file(struct store *store, const struct http_response *response,
                         struct object *object, struct error *error)
{
    describe(store, response, object, error);
    const char *total = strchr(FIRST_OF(http_header(response, "content-range"), ""), '/');
    if (response->status == 206)
        object->size_is_unknown = !total || !text_to_number(total + 1, &object->size);
    return 0;
}

/* Not HEAD: a signed URL is often good for GET alone. */
static int read_headers(struct store *store, const struct read_request *read, struct object *object,
                        struct call *call)
{
    struct receiver receiver = {stop_at_headers, NULL, object};
    return get(&(struct get_reply){store, read, &receiver, describe_file}, call);
}

static int web_stat(struct store *store, const char *key, struct object *object, struct call *call)
{
    if (read_headers(store, &(struct read_request){key}, object, call) < 0)
        return -1;
    if (!*object->version)
        return 0;
    /*
     * Some servers send ranges without offering them. Others offer them and send none, or give each
     * reply another version.
     */
    bool is_offered = !object->only_whole;
    struct object ranged;
    object->only_whole = true;
    if (read_headers(store, &(struct read_request){key, object->version, 0, 1}, &ranged, call) <
        0) {
        enum error_kind kind = call->error.kind;
        bool is_refused = kind == ERROR_FAILED || kind == ERROR_CHANGED ||
                          (!is_offered && kind != ERROR_THROTTLED && kind != ERROR_CANCELLED);
        return is_refused ? 0 : -1;
    }
    if (object->size_is_unknown && !ranged.size_is_unknown) {
        object->size = ranged.size;
        object->size_is_unknown = false;
    }
    object->only_whole = object->size_is_unknown;
    return 0;
}

static void web_free(struct store *store)
{
    struct web_store *web = (struct web_store *)store;
    redirects_free(web->redirects);
    free(web->origin);
}

int web_open(const struct access *access, struct store **store, struct error *error)
{
    static const struct store_operations OPERATIONS = {
        .stat = web_stat, .get = web_get, .free = web_free};
    struct web_store *web = memory_new(sizeof(*web));
    *store = &web->store;
    web->origin = text_copy(access->location->bucket);
    web->redirects = redirects_new(web->origin);
    web->is_anonymous = access_flag(access, STORE_ANONYMOUS);
    int result = access_init_store(access, *store, &OPERATIONS, NULL, NULL, NULL, error);
    const char *const *place =
        access->own[STORE_TOKEN_FILE] || access->own[STORE_TOKEN_ENV] ? access->own : access->site;
    const char *file = place[STORE_TOKEN_FILE];
    if (file || place[STORE_TOKEN_ENV]) {
        AUTO_FREE char *name = text_format("%s:%s", file ? "token-file" : "token-env",
                                           FIRST_OF(file, place[STORE_TOKEN_ENV]));
        web->store.identity = access_identity(access, name);
    }
    return result;
}
