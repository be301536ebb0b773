/*
 * The target for each store's operations. The input is a line that holds a scheme, and then the
 * server's replies as they arrive, with a form feed between them. The linker puts a function here
 * in place of http_send(), so nothing is sent. It takes in the source to reach the callbacks.
 */
#define connection_read_ahead ignore_connection
#include "net/http.c" // NOLINT(bugprone-suspicious-include)

#include "fuzz.h"
#include "stores/registry.h"

#define HOST "a.test"
#define TOKEN "hf_token"

static const char *const URLS[] = {"https://" HOST "/key", "hf://owner/name/key", "s3://bucket/key",
                                   "az://container@account/key"};
static const char *const VARIABLES[][2] = {
    {"HF_ENDPOINT", "https://" HOST},
    {"HF_TOKEN", TOKEN},
    {"AWS_ENDPOINT_URL", "https://" HOST},
    {"AWS_ACCESS_KEY_ID", "id"},
    {"AWS_SECRET_ACCESS_KEY", "secret"},
    {"AZURE_STORAGE_CONNECTION_STRING",
     "AccountName=account;AccountKey=a2V5;BlobEndpoint=https://" HOST}};

static char *replies;

void ignore_connection(struct connection *connection)
{
    (void)connection;
}

/* Wherever the replies lead, it is with TLS, and a login goes to no other server. */
static void check_request(const struct http_request *request)
{
    AUTO_FREE char *origin = url_origin(request->url);
    REQUIRE(text_starts(request->url, "https://"));
    if (text_equal(origin, "https://" HOST ":443"))
        return;
    REQUIRE(!request->uses_netrc);
    for (size_t i = 0; request->headers && i < request->headers->count; i++)
        REQUIRE(!text_starts(request->headers->items[i], "authorization:"));
}

__typeof__(http_send) __wrap_http_send;

int __wrap_http_send(struct http_client *client, const struct http_request *request,
                     struct http_response *response, struct call *call)
{
    check_request(request);
    char *rest = strsep(&replies, "\f");
    if (!rest)
        return error_set(&call->error, "the server has gone");
    struct exchange exchange = {client, request, response, &call->error};
    response->status = 0;
    buffer_truncate(&response->headers, 0);
    buffer_truncate(&response->body, 0);
    for (char *line; (line = strsep(&rest, "\n")) && *line;)
        on_header(line, 1, strlen(line), &exchange);
    if (rest && *rest)
        on_body(rest, 1, strlen(rest), &exchange);
    return judge(NULL, &exchange, CURLE_OK);
}

static int begin_reply(void *has_begun, const struct object *object, struct error *error)
{
    (void)error;
    REQUIRE(!*(bool *)has_begun && strlen(object->version) < sizeof(object->version));
    *(bool *)has_begun = true;
    return 0;
}

static int take_bytes(void *has_begun, const char *bytes, size_t length, struct error *error)
{
    (void)bytes, (void)length, (void)error;
    REQUIRE(*(bool *)has_begun);
    return 0;
}

/* A read that succeeds has described the object once, before its bytes. */
static void check_get(struct store *store, const struct read_request *read, struct call *call)
{
    bool has_begun = false;
    struct receiver receiver = {begin_reply, take_bytes, &has_begun};
    REQUIRE(store->operations->get(store, read, &receiver, call) == 0 ? has_begun
                                                                      : *call->error.text != '\0');
}

static void check_upload(struct store *store, struct call *call)
{
    const struct store_operations *operations = store->operations;
    struct upload upload = {"key", "attempt", 1, 1};
    struct checksum checksum = checksum_of(CHECKSUM_MD5, "x", 1);
    AUTO_FREE char *receipt = NULL;
    if (operations->begin(store, &upload, call) == 0 &&
        operations->put(store, &upload, 1, &(struct payload){"x", .length = 1}, &checksum, &receipt,
                        call) == 0) {
        REQUIRE(upload.id && receipt);
        operations->finish(store, &upload, &receipt, 1, call);
    }
    free(upload.id);
    operations->try_write(store, "key", call);
    operations->remove(store, "key", call);
}

static void use_store(struct store *store)
{
    const struct store_operations *operations = store->operations;
    struct object object = {0};
    struct page page = {0};
    struct call call = {0};
    bool exists = operations->stat(store, "key", &object, &call) == 0;
    check_get(store, &(struct read_request){"key"}, &call);
    check_get(store, &(struct read_request){"key", exists ? object.version : NULL, 1, 1}, &call);
    while (operations->list && operations->list(store, "", &page, &call) == 0 && page.cursor)
        continue;
    page_free(&page);
    if (exists && operations->part_size)
        operations->part_size(store, "key", &object, 1, &(uint64_t){0}, &call);
    if (operations->put)
        check_upload(store, &call);
}

void fuzz_dialogue(const struct buffer *input)
{
    AUTO_FREE char *scheme = NULL;
    AUTO_FREE char *text = text_copy(fuzz_split_line(input, &scheme).data);
    size_t index = COUNT_OF(URLS) - 1;
    while (index > 0 && !text_starts(URLS[index], scheme))
        index--;
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++)
        setenv(VARIABLES[i][0], VARIABLES[i][1], 1);
    struct settings settings;
    struct registry registry;
    struct location location;
    struct error error;
    settings_init(&settings);
    registry_init(&registry, &settings);
    REQUIRE(location_parse(URLS[index], &location, &error) == 0);
    struct store *store = registry_open(&registry, &location, &(struct rule){0}, &error);
    REQUIRE(store);
    replies = text;
    use_store(store);
    replies = NULL;
    registry_free(&registry);
    location_free(&location);
    settings_free(&settings);
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++)
        unsetenv(VARIABLES[i][0]);
}
