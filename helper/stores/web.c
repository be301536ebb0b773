/* Any web server, for reading. A key is the path of a URL with its query. */
#include "auth/header_list.h"
#include "plan/url.h"
#include "stores/get.h"
#include "stores/open.h"

#include <stdlib.h>
#include <string.h>

#define MOST_REDIRECTS 10

struct web_store {
    struct store store;
    char *origin; /* may hold a password */
    bool is_anonymous;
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

static int send_once(struct web_store *web, const char *url, const struct credentials *credentials,
                     struct get_reply *reading, struct http_response *response, struct call *call)
{
    AUTO_HEADER_LIST struct header_list headers = {0};
    struct http_sink sink = get_prepare(reading, &headers);
    bool at_home = url_same_origin(url, web->origin);
    if (at_home && credentials_exist(credentials))
        HEADER_LIST_JOIN(&headers, "authorization:Bearer ", credentials->fields[CREDENTIAL_TOKEN]);
    header_list_add(&headers, "accept:*/*");
    /* To say nothing would allow the server to compress the file. */
    header_list_add(&headers, "accept-encoding:identity");
    struct http_request request = {.method = "GET",
                                   .url = url,
                                   .headers = &(struct strings){headers.lines, headers.count},
                                   .sink = &sink,
                                   .timeout = web->store.timeout,
                                   .uses_netrc = at_home && !web->is_anonymous &&
                                                 !credentials_exist(credentials)};
    return http_send(web->store.http, &request, response, call);
}

/* Credentials go to the URL's own server alone, wherever that sends us. */
static int follow(struct web_store *web, const struct credentials *credentials,
                  struct get_reply *reading, struct http_response *response, struct call *call)
{
    AUTO_FREE char *url = text_format("%s/%s", web->origin, reading->read->key);
    for (int hops = 0; hops <= MOST_REDIRECTS; hops++) {
        if (send_once(web, url, credentials, reading, response, call) < 0)
            return -1;
        const char *location = http_header(response, "location");
        if (response->status / 100 != 3 || !location)
            return 0;
        char *next = url_resolve(url, location);
        bool was_secure = text_starts(url, "https:");
        text_replace(&url, next);
        if (!url || (was_secure && !text_starts(url, "https:")))
            return error_set(&call->error,
                             "the server redirects to a URL that is malformed or not https");
    }
    return error_set(&call->error, "more than %d redirects", MOST_REDIRECTS);
}

static int web_get(struct store *store, const struct read_request *read,
                   const struct receiver *receiver, struct call *call)
{
    struct get_reply reading = {store, read, receiver, describe};
    struct http_response response = {0};
    const struct credentials *credentials = NULL;
    int result;
    bool renewed = false;
    do
        result = store_credentials(store, &credentials, call) < 0
                     ? -1
                     : follow((struct web_store *)store, credentials, &reading, &response, call);
    while (result == 0 && response.status == 401 && !renewed &&
           (renewed = store_renew(store, credentials, call)));
    if (result == 0 && response.status / 100 != 2) {
        bool is_gone = response.status == 404 || response.status == 410;
        result =
            error_set_kind(&call->error, is_gone ? ERROR_ABSENT : http_classify(response.status),
                           "HTTP %ld", response.status);
        if (call->error.kind == ERROR_DENIED)
            credentials_explain(credentials, &call->error);
    }
    http_response_free(&response);
    return get_result(&reading, result);
}

static int stop_at_headers(void *copy, const struct object *object, struct error *error)
{
    (void)error;
    *(struct object *)copy = *object;
    return RECEIVER_DECLINES;
}

/* Not HEAD: a signed URL is often good for GET alone. */
static int read_headers(struct store *store, const struct read_request *read, struct object *object,
                        struct call *call)
{
    return web_get(store, read, &(struct receiver){stop_at_headers, NULL, object}, call);
}

static int web_stat(struct store *store, const char *key, struct object *object, struct call *call)
{
    if (read_headers(store, &(struct read_request){key}, object, call) < 0)
        return -1;
    /* Some servers offer ranges and then send none, or give each reply another version. */
    struct read_request first_byte = {key, object->version, 0, 1};
    if (object->only_whole || read_headers(store, &first_byte, &(struct object){0}, call) == 0)
        return 0;
    object->only_whole = true;
    return call->error.kind == ERROR_FAILED || call->error.kind == ERROR_CHANGED ? 0 : -1;
}

static void web_free(struct store *store)
{
    free(((struct web_store *)store)->origin);
}

int web_open(const struct access *access, struct store **store, struct error *error)
{
    static const struct store_operations OPERATIONS = {
        .stat = web_stat, .get = web_get, .free = web_free};
    struct web_store *web = memory_new(sizeof(*web));
    *store = &web->store;
    web->origin = text_copy(access->location->bucket);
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
