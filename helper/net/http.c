#include "net/http.h"

#include "common/io.h"
#include "common/units.h"
#include "net/ca_store.h"
#include "net/drive.h"
#include "net/pause.h"
#include "net/site_limits.h"
#include "net/tls_record.h"
#include "plan/url.h"

#include <ctype.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define LARGEST_HEADERS (256 * KIB)
#define LARGEST_REPLY (32 * MIB)
#define LARGEST_BUFFER (256 * KIB)

struct http_client {
    char *ca_bundle;
    struct site_limits *site_limits;
    bool checks_urls;
    struct connection_pool connections;
};

struct exchange {
    struct http_client *client;
    const struct http_request *request;
    struct http_response *response;
    struct error *error;
    const atomic_bool *cancelled;
    struct connection *connection;
    uint64_t sent;
    uint64_t activity;
    bool sink_begun;
    bool failed; /* in a callback, which has set the error */
};

static size_t outcome(struct exchange *exchange, int result, size_t length)
{
    exchange->failed |= result < 0;
    return result < 0 ? 0 : length;
}

static void pace(const struct exchange *exchange, uint64_t bytes)
{
    if (exchange->client->site_limits)
        site_limits_pace(exchange->client->site_limits, bytes, exchange->cancelled);
}

static size_t on_header(char *line, size_t size, size_t length, void *context)
{
    (void)size;
    struct exchange *exchange = context;
    struct http_response *response = exchange->response;
    struct buffer *headers = &response->headers;
    const char *end = line + length;
    const char *value = memchr(line, ':', length);
    exchange->activity++;
    if (length > 12 && memcmp(line, "HTTP/", 5) == 0) {
        const char *space = memchr(line, ' ', length - 4);
        response->status = space ? strtol(space, NULL, 10) : 0;
        buffer_truncate(headers, 0);
        connection_read_ahead(exchange->connection);
    } else if (headers->length + length > LARGEST_HEADERS) {
        return outcome(exchange, error_set(exchange->error, "the reply's headers are too large"),
                       0);
    } else if (value) {
        size_t start = headers->length;
        buffer_add(headers, line, (size_t)(value - line));
        for (size_t i = start; i < headers->length; i++)
            headers->data[i] = (char)tolower((unsigned char)headers->data[i]);
        buffer_add_char(headers, '\0');
        for (value++; value < end && isspace((unsigned char)*value);)
            value++;
        while (end > value && isspace((unsigned char)end[-1]))
            end--;
        buffer_add(headers, value, (size_t)(end - value));
        buffer_add_char(headers, '\0');
    }
    return length;
}

static bool feeds_sink(const struct exchange *exchange)
{
    return exchange->request->sink && exchange->response->status / 100 == 2;
}

static int begin_sink(struct exchange *exchange)
{
    const struct http_sink *sink = exchange->request->sink;
    if (exchange->sink_begun)
        return 0;
    exchange->sink_begun = true;
    return sink->begin(sink->context, exchange->response, exchange->error);
}

static size_t on_body(char *bytes, size_t size, size_t length, void *context)
{
    (void)size;
    struct exchange *exchange = context;
    const struct http_sink *sink = exchange->request->sink;
    int result = 0;
    exchange->activity++;
    pace(exchange, length);
    if (feeds_sink(exchange))
        result = begin_sink(exchange) < 0
                     ? -1
                     : sink->write(sink->context, bytes, length, exchange->error);
    else if (exchange->response->body.length + length > LARGEST_REPLY)
        result = error_set(exchange->error, "the reply is larger than %s",
                           units_size(LARGEST_REPLY).text);
    else
        buffer_add(&exchange->response->body, bytes, length);
    return outcome(exchange, result, length);
}

static size_t on_read(char *into, size_t size, size_t capacity, void *context)
{
    (void)size;
    struct exchange *exchange = context;
    const struct payload *payload = exchange->request->payload;
    size_t wanted = MIN(capacity, payload->length - exchange->sent);
    ssize_t count = io_read_at(payload->fd, into, wanted, payload->offset + exchange->sent);
    exchange->activity++;
    exchange->sent += wanted;
    pace(exchange, wanted);
    if (count == (ssize_t)wanted)
        return wanted;
    exchange->failed = true;
    if (count < 0)
        error_system(exchange->error, "cannot read the file");
    else
        error_set_kind(exchange->error, ERROR_CHANGED, "the file shrank while it was read");
    return CURL_READFUNC_ABORT;
}

static int on_seek(void *context, curl_off_t offset, int origin)
{
    (void)origin;
    ((struct exchange *)context)->sent = (uint64_t)offset;
    return CURL_SEEKFUNC_OK;
}

static CURLcode on_tls_context(CURL *easy, void *tls, void *context)
{
    (void)easy;
    struct exchange *exchange = context;
    if (ca_store_apply(tls, exchange->client->ca_bundle, exchange->error) < 0) {
        exchange->failed = true;
        return CURLE_SSL_CACERT_BADFILE;
    }
    SSL_CTX_set_default_read_buffer_len(tls, TLS_READ_AHEAD);
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    return CURLE_OK;
}

static void set_up(CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "sstage/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_read);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_seek);
    if (curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, on_tls_context) == CURLE_OK) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
}

struct http_client *http_client_new(const char *ca_bundle, struct site_limits *site_limits,
                                    bool checks_urls)
{
    struct http_client *client = memory_new(sizeof(*client));
    *client = (struct http_client){text_copy(ca_bundle), site_limits, checks_urls};
    connection_pool_init(&client->connections);
    return client;
}

void http_client_rest(struct http_client *client)
{
    connection_pool_close_idle(&client->connections);
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    connection_pool_free(&client->connections);
    free(client->ca_bundle);
    free(client);
}

/* An empty header stops libcurl from adding its own; Expect would cost a round trip. */
static struct curl_slist *list_headers(const struct strings *headers, struct error *error)
{
    static const char *const UNWANTED[] = {"Expect:", "Accept:", "Content-Type:"};
    size_t given = headers ? headers->count : 0;
    size_t count = given + COUNT_OF(UNWANTED);
    struct curl_slist *list = memory_new(count * sizeof(*list));
    for (size_t i = 0; i < count; i++) {
        list[i].data = i < given ? headers->items[i] : (char *)UNWANTED[i - given];
        list[i].next = i + 1 < count ? &list[i + 1] : NULL;
        if (strpbrk(list[i].data, "\r\n")) {
            error_set(error, "the value for the %.*s header holds a line break",
                      (int)strcspn(list[i].data, ":"), list[i].data);
            free(list);
            return NULL;
        }
    }
    return list;
}

static long buffer_for(uint64_t bytes)
{
    return (long)MIN(MAX(bytes, TLS_RECORD), LARGEST_BUFFER);
}

/* Hundreds of connections move small files. A reply is likely to be as long as the last. */
static void size_buffers(CURL *easy, const struct payload *payload)
{
    curl_off_t received = 0;
    curl_easy_getinfo(easy, CURLINFO_SIZE_DOWNLOAD_T, &received);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, buffer_for((uint64_t)received / 4));
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, buffer_for(payload ? payload->length : 0));
}

static void describe(CURL *easy, struct exchange *exchange, struct curl_slist *headers)
{
    const struct http_request *request = exchange->request;
    const struct payload *payload = request->payload;
    size_buffers(easy, payload);
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, request->is_direct ? "*" : NULL);
    curl_easy_setopt(easy, CURLOPT_NETRC, request->uses_netrc ? (long)CURL_NETRC_OPTIONAL : 0L);
    curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    if (payload) {
        /* As a POST body, a small file leaves in one write with its headers. */
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, payload->bytes);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)payload->length);
    } else if (text_equal(request->method, "HEAD")) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    }
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_READDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, exchange);
}

static int judge(struct connection *connection, struct exchange *exchange, CURLcode code)
{
    if (exchange->failed)
        return -1;
    /* A server that refuses an upload may hang up before it has read all of it. */
    if (code == CURLE_OK || (code == CURLE_SEND_ERROR && exchange->response->status >= 400))
        return feeds_sink(exchange) ? begin_sink(exchange) : 0;
    bool lasting = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_URL_MALFORMAT ||
                   code == CURLE_UNSUPPORTED_PROTOCOL;
    error_set_kind(exchange->error, lasting ? ERROR_FAILED : ERROR_TRANSIENT, "%s",
                   *connection->failure ? connection->failure : curl_easy_strerror(code));
    return code == CURLE_PEER_FAILED_VERIFICATION
               ? ca_store_explain(exchange->client->ca_bundle, exchange->error)
               : -1;
}

int http_send(struct http_client *client, const struct http_request *request,
              struct http_response *response, struct call *call)
{
    /* Only a store has limits. A service for credentials is retried by rules of its own. */
    bool heeds_pauses = client->site_limits != NULL;
    call->pause = heeds_pauses ? pause_find(request->url) : NULL;
    call->is_held_back = call->pause != NULL;
    if (call->is_held_back)
        return error_set_kind(&call->error, ERROR_THROTTLED, "the server has refused requests");
    AUTO_FREE struct curl_slist *headers = list_headers(request->headers, &call->error);
    if (!headers)
        return -1;
    if (strncasecmp(request->url, "https://", 8) != 0 &&
        strncasecmp(request->url, "http://", 7) != 0)
        return error_set(&call->error, "the address is neither http:// nor https://");
    if (client->site_limits && client->checks_urls &&
        !site_limits_allow(client->site_limits, request->url)) {
        AUTO_FREE char *host = url_host(request->url);
        return error_set(&call->error, "the site's allow=%s does not permit this address on %s",
                         client->site_limits->settings->text[SETTING_ALLOW],
                         FIRST_OF(host, "that host"));
    }
    struct exchange exchange = {client, request, response, &call->error, call->cancelled};
    if (request->payload && request->payload->bytes)
        pace(&exchange, request->payload->length);
    if (client->site_limits)
        site_limits_enter(client->site_limits);
    struct connection *connection = exchange.connection =
        connection_pool_take(&client->connections, set_up);
    response->status = 0;
    buffer_truncate(&response->headers, 0);
    buffer_truncate(&response->body, 0);
    describe(connection->easy, &exchange, headers);
    connection_set_cookies(connection, request->cookies);
    connection_begin(connection);
    CURLcode code;
    int result = drive_exchange(&client->connections, connection, &exchange.activity,
                                request->timeout, &code, call) < 0
                     ? -1
                     : judge(connection, &exchange, code);
    if (heeds_pauses && response->status >= 400)
        call->pause = pause_learn(request->url, response);
    if (request->cookies && http_header(response, "set-cookie"))
        connection_get_cookies(connection, request->cookies);
    connection_end(connection);
    connection_pool_return(&client->connections, connection);
    if (client->site_limits)
        site_limits_leave(client->site_limits);
    return result;
}
