/*
 * stand-in PORT CERTIFICATE KEY
 * An S3 server so cheap that the client is the limit. It checks no signature and no MD5. The
 * bucket's name sets its manner: "distant" answers after 25 ms at 90 MB/s per connection, and
 * "busy" answers SlowDown above 500 requests a second. It ignores the CRC of an upload below
 * "md5/".
 */
#include "common/clock.h"
#include "net/checksum.h"
#include "plan/url.h"
#include "stand_in_bucket.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define DISTANT_SECONDS 0.025
#define DISTANT_BYTES_PER_SECOND 90e6
#define BUSY_REQUESTS_PER_SECOND 500.0
#define BUSY_BURST_SECONDS 0.1
#define CHUNK ((size_t)256 << 10)
#define MOST_PARTS 10000

struct request {
    SSL *tls;
    char head[16384];
    size_t head_length;
    size_t buffered;
    const char *method;
    char *key;
    const char *query;
    const char *headers;
    bool is_distant;
    double paced_until;
    struct piece body;
    struct checksum body_crc32c;
};

static SSL_CTX *context;
static atomic_ulong refusals;
static atomic_ulong bytes_sent;

static char *header(const struct request *request, const char *name)
{
    const char *at = strcasestr(request->headers, name);
    return at ? text_slice(at + strlen(name), strcspn(at + strlen(name), "\r")) : NULL;
}

static char *parameter(const struct request *request, const char *name)
{
    for (const char *at = request->query; *at; at += *at == '&') {
        size_t length = strcspn(at, "&");
        if (text_starts(at, name) && strchr("=&", at[strlen(name)])) {
            AUTO_FREE char *value = text_slice(at + MIN(strlen(name) + 1, length),
                                               length - MIN(strlen(name) + 1, length));
            return url_decode_form(value);
        }
        at += length;
    }
    return NULL;
}

static void pace(struct request *request, size_t bytes)
{
    double now = clock_monotonic();
    request->paced_until += (double)bytes / DISTANT_BYTES_PER_SECOND;
    if (request->is_distant && request->paced_until > now + 0.001)
        clock_sleep(request->paced_until - now);
}

static void reply(struct request *request, int status, const char *headers, const char *body,
                  uint64_t length)
{
    AUTO_BUFFER struct buffer start = {0};
    buffer_add_format(&start, "HTTP/1.1 %d -\r\n%sContent-Length: %" PRIu64 "\r\n\r\n", status,
                      headers, length);
    length *= !text_equal(request->method, "HEAD");
    uint64_t sent = MIN(length, 16000 - start.length);
    buffer_add(&start, body, sent);
    if (request->is_distant)
        clock_sleep(DISTANT_SECONDS);
    request->paced_until = clock_monotonic();
    bool alive = SSL_write(request->tls, start.data, (int)start.length) > 0;
    for (; alive && sent < length; sent += CHUNK) {
        alive = SSL_write(request->tls, body + sent, (int)MIN(length - sent, CHUNK)) > 0;
        pace(request, MIN(length - sent, CHUNK));
    }
    bytes_sent += MIN(sent, length);
}

static void reply_text(struct request *request, int status, char *owned)
{
    reply(request, status, "", owned, strlen(owned));
    free(owned);
}

static void refuse(struct request *request, int status, const char *code)
{
    reply_text(request, status, text_format("<Error><Code>%s</Code></Error>", code));
}

static bool read_body(struct request *request)
{
    AUTO_FREE char *length = header(request, "\ncontent-length: ");
    AUTO_FREE char *expect = header(request, "\nexpect: ");
    if (expect)
        SSL_write(request->tls, "HTTP/1.1 100 Continue\r\n\r\n", 25);
    request->body.size = length ? strtoull(length, NULL, 10) : 0;
    struct hasher crcs[2];
    hasher_start(&crcs[0], CHECKSUM_CRC32);
    hasher_start(&crcs[1], CHECKSUM_CRC32C);
    char block[16384];
    const char *bytes = request->head + request->head_length;
    size_t count = request->buffered - request->head_length;
    request->paced_until = clock_monotonic();
    for (uint64_t left = request->body.size;; bytes = block) {
        hasher_add(&crcs[0], bytes, count);
        hasher_add(&crcs[1], bytes, count);
        pace(request, count);
        if ((left -= MIN(left, count)) == 0)
            break;
        if (!SSL_read_ex(request->tls, block, MIN(left, sizeof(block)), &count))
            return false;
    }
    request->body.crc32 = (uint32_t)crcs[0].crc;
    request->body_crc32c = hasher_finish(&crcs[1]);
    return true;
}

static void send_object(struct request *request)
{
    const struct stored *object = bucket_find(request->key);
    if (!object || (!object->bytes && text_equal(request->method, "GET"))) {
        refuse(request, 404, "NoSuchKey");
        return;
    }
    AUTO_FREE char *range = header(request, "\nrange:");
    char *rest = "";
    uint64_t first = range ? strtoull(range + strcspn(range, "0123456789"), &rest, 10) : 0;
    uint64_t end =
        range && rest[1] ? MIN(strtoull(rest + 1, NULL, 10) + 1, object->size) : object->size;
    AUTO_FREE char *part = parameter(request, "partNumber");
    if (part && object->part_size) {
        first = MIN((strtoull(part, NULL, 10) - 1) * object->part_size, object->size);
        end = MIN(first + object->part_size, object->size);
    }
    AUTO_BUFFER struct buffer headers = {0};
    buffer_add_format(&headers, "ETag: %s\r\nLast-Modified: Fri, 01 Jan 2027 00:00:00 GMT\r\n",
                      object->etag);
    if (range)
        buffer_add_format(&headers, "Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64 "\r\n",
                          first, end - 1, object->size);
    else if (*object->crc64 && strcasestr(request->headers, "\nx-amz-checksum-mode"))
        buffer_add_format(&headers,
                          "x-amz-checksum-crc64nvme: %s\r\nx-amz-checksum-type: FULL_OBJECT\r\n",
                          object->crc64);
    reply(request, range ? 206 : 200, headers.data, object->bytes ? object->bytes + first : "",
          end - first);
}

static struct stored *new_upload(const struct request *request, size_t most_pieces)
{
    struct stored *object = memory_new(sizeof(*object));
    *object = (struct stored){text_copy(request->key), .etag = "\"upload-1\"",
                              .pieces = memory_new(most_pieces * sizeof(struct piece))};
    return object;
}

/* An upload's id is its address. */
static struct stored *find_upload(const char *id)
{
    void *address = NULL;
    return id && sscanf(id, "%p", &address) == 1 ? address : NULL;
}

static void take_piece(struct request *request, struct stored *upload)
{
    AUTO_FREE char *crc = header(request, "\nx-amz-checksum-crc32c:");
    AUTO_FREE char *md5 = header(request, "\ncontent-md5:");
    AUTO_FREE char *number = parameter(request, "partNumber");
    if (crc && !text_starts(request->key, "md5/") &&
        !text_equal(text_trim(crc), checksum_base64(&request->body_crc32c).text)) {
        refuse(request, 400, "BadDigest");
        return;
    }
    struct checksum claimed = {0};
    AUTO_BUFFER struct buffer etag = {0};
    if (md5)
        checksum_from_base64(CHECKSUM_MD5, text_trim(md5), strlen(text_trim(md5)), &claimed);
    buffer_add_hex(&etag, claimed.bytes, md5 ? checksum_size(CHECKSUM_MD5) : 1);
    if (upload && number) {
        upload->pieces[(strtoul(number, NULL, 10) - 1) % MOST_PARTS] = request->body;
    } else {
        struct stored *object = new_upload(request, 1);
        object->pieces[object->piece_count++] = request->body;
        object->size = request->body.size;
        snprintf(object->etag, sizeof(object->etag), "\"%s\"", etag.data);
        bucket_put(object);
    }
    AUTO_FREE char *headers = text_format("ETag: \"%s\"\r\n", etag.data);
    reply(request, 200, headers, "", 0);
}

static void serve_object(struct request *request)
{
    AUTO_FREE char *id = parameter(request, "uploadId");
    struct stored *upload = find_upload(id);
    if (text_equal(request->method, "PUT")) {
        take_piece(request, upload);
    } else if (text_equal(request->method, "DELETE")) {
        reply(request, 204, "", "", 0);
    } else if (!text_equal(request->method, "POST")) {
        send_object(request);
    } else if (!upload) {
        reply_text(request, 200,
                   text_format("<InitiateMultipartUploadResult><UploadId>%p</UploadId></"
                               "InitiateMultipartUploadResult>",
                               (void *)new_upload(request, MOST_PARTS + 1)));
    } else {
        while (upload->pieces[upload->piece_count].size > 0)
            upload->size += upload->pieces[upload->piece_count++].size;
        bucket_put(upload);
        reply_text(request, 200,
                   text_format("<CompleteMultipartUploadResult><Bucket>b</Bucket><ETag>%s</ETag></"
                               "CompleteMultipartUploadResult>",
                               upload->etag));
    }
}

static void serve_bucket(struct request *request)
{
    static const char *const NAMES[] = {
        "prefix",   "continuation-token", "start-after", "delimiter",
        "max-keys", "location",           "load",        "fill",
        "take",     "refusals",           "sent",        "part-size"};
    enum {
        PREFIX,
        TOKEN,
        AFTER,
        DELIMITER,
        MOST,
        LOCATION,
        LOAD,
        FILL,
        TAKE,
        REFUSALS,
        SENT,
        PART_SIZE
    };
    char *values[COUNT_OF(NAMES)];
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        values[i] = parameter(request, NAMES[i]);
    const char *prefix = FIRST_OF(values[PREFIX], "");
    struct buffer body = {0};
    if (values[LOAD])
        bucket_load(values[LOAD], prefix, strtoull(FIRST_OF(values[PART_SIZE], "0"), NULL, 10));
    else if (values[FILL])
        bucket_fill(prefix, strtoull(values[FILL], NULL, 10));
    else if (values[TAKE])
        bucket_take(prefix, &body);
    else if (values[REFUSALS])
        buffer_add_format(&body, "%lu", atomic_exchange(&refusals, 0));
    else if (values[SENT])
        buffer_add_format(&body, "%lu", atomic_exchange(&bytes_sent, 0));
    else if (values[LOCATION])
        buffer_add_text(&body, "<LocationConstraint></LocationConstraint>");
    else if (text_equal(request->method, "GET"))
        bucket_list(prefix, FIRST_OF(values[TOKEN], values[AFTER], ""),
                    text_equal(values[DELIMITER], "/"),
                    MIN(strtoul(FIRST_OF(values[MOST], "1000"), NULL, 10), 1000), &body);
    reply_text(request, 200, buffer_take(&body));
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        free(values[i]);
}

static bool is_over_rate(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static double busy_until;
    double now = clock_monotonic();
    pthread_mutex_lock(&lock);
    bool over = busy_until > now + BUSY_BURST_SECONDS;
    if (!over)
        busy_until = MAX(busy_until, now) + 1 / BUSY_REQUESTS_PER_SECOND;
    pthread_mutex_unlock(&lock);
    refusals += over;
    return over;
}

static bool serve_request(struct request *request)
{
    char *end = NULL;
    size_t count;
    for (request->buffered = 0; !end; end = strstr(request->head, "\r\n\r\n")) {
        if (!SSL_read_ex(request->tls, request->head + request->buffered,
                         sizeof(request->head) - 1 - request->buffered, &count))
            return false;
        request->head[request->buffered += count] = '\0';
    }
    request->head_length = (size_t)(end + 4 - request->head);
    end[2] = '\0';
    char *rest = request->head;
    request->method = strsep(&rest, " ");
    char *query = strsep(&rest, " ");
    if (!rest)
        return false;
    char *key = strsep(&query, "?") + 1;
    const char *bucket = strsep(&key, "/");
    AUTO_FREE char *decoded = request->key = url_decode(key ? key : "");
    request->query = query ? query : "";
    request->headers = rest;
    request->is_distant = text_equal(bucket, "distant");
    if (!decoded || !read_body(request))
        return false;
    if (text_equal(bucket, "busy") && is_over_rate())
        refuse(request, 503, "SlowDown");
    else
        (*decoded ? serve_object : serve_bucket)(request);
    return true;
}

static void *serve_connection(void *tls)
{
    struct request request = {tls};
    for (bool open = SSL_accept(tls) == 1; open;)
        open = serve_request(&request);
    close(SSL_get_fd(tls));
    SSL_free(tls);
    return NULL;
}

int main(int argc, char **argv)
{
    context = SSL_CTX_new(TLS_server_method());
    if (argc != 4 || SSL_CTX_use_certificate_chain_file(context, argv[2]) != 1 ||
        SSL_CTX_use_PrivateKey_file(context, argv[3], SSL_FILETYPE_PEM) != 1)
        return EXIT_FAILURE;
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, CHUNK / 4);
    signal(SIGPIPE, SIG_IGN);
    struct sockaddr_in address = {
        AF_INET, htons((uint16_t)strtoul(argv[1], NULL, 10)), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return EXIT_FAILURE;
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        SSL *tls = SSL_new(context);
        pthread_t thread;
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        SSL_set_fd(tls, fd);
        if (pthread_create(&thread, NULL, serve_connection, tls) != 0 ||
            pthread_detach(thread) != 0)
            break;
    }
    return EXIT_FAILURE;
}
