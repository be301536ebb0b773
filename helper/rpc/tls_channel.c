#include "rpc/tls_channel.h"

#include "common/io.h"
#include "common/slurm/slurm_config.h"
#include "common/units.h"
#include "net/tls_record.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define LARGEST_HEAD (64 * MIB)
#define LARGEST_BODY (2 * GIB)
#define PORT_TRIES 1000
#define BULK_BUFFER (128 * KIB)
/* Memory grows with what has come, and not with what a frame announces. */
#define READ_STEP MIB

struct tls_channel {
    SSL *tls;
    int fd;
    const struct tls_key *key;
};

static SSL_CTX *context;

static unsigned give_key(SSL *tls, const char *identity, unsigned char *key, unsigned capacity)
{
    (void)identity;
    const struct tls_channel *channel = SSL_get_app_data(tls);
    size_t length = 0;
    OPENSSL_hexstr2buf_ex(key, capacity, &length, channel->key->digits, '\0');
    return (unsigned)length;
}

static unsigned offer_key(SSL *tls, const char *hint, char *identity, unsigned identity_capacity,
                          unsigned char *key, unsigned capacity)
{
    text_fit(identity, identity_capacity, "sstage");
    return give_key(tls, hint, key, capacity);
}

/* It trusts no authority and has no certificate, so only the key can complete a handshake. */
static void make_context(void)
{
    context = memory_checked(SSL_CTX_new(TLS_method()));
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_psk_server_callback(context, give_key);
    SSL_CTX_set_psk_client_callback(context, offer_key);
}

static int bind_any_address(uint16_t port)
{
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port)};
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool has_six = fd >= 0;
    if (has_six)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    else
        fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(fd, has_six ? (struct sockaddr *)&six : (struct sockaddr *)&four,
             has_six ? sizeof(six) : sizeof(four)) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        io_close(&fd);
    return fd;
}

int tls_channel_listen(unsigned *port, struct error *error)
{
    AUTO_FREE char *range = slurm_config_value("SrunPortRange");
    char *dash = NULL;
    unsigned long low = range ? strtoul(range, &dash, 10) : 0;
    unsigned long high = dash && *dash == '-' ? strtoul(dash + 1, NULL, 10) : 0;
    int fd = -1;
    for (unsigned long i = 0; fd < 0 && i < (high > low ? PORT_TRIES : 1); i++)
        fd = bind_any_address(
            (uint16_t)(high > low ? low + ((unsigned)getpid() + i) % (high - low + 1) : 0));
    /* The port is at the same place in both kinds of address. */
    struct sockaddr_in6 bound = {0};
    if (fd < 0 || getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof(bound)}) < 0) {
        io_close(&fd);
        return error_system(error, "cannot listen for the other nodes");
    }
    *port = ntohs(bound.sin6_port);
    return fd;
}

/* Returns 0 if the call was merely interrupted, as when a suspended job resumes. */
static int explain(const struct tls_channel *channel, int outcome, struct error *error)
{
    int cause = errno;
    int reason = SSL_get_error(channel->tls, outcome);
    const char *detail = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    if (reason != SSL_ERROR_WANT_READ && reason != SSL_ERROR_WANT_WRITE)
        return error_set(error, "the connection was lost%s%s", detail ? ": " : "", detail ?: "");
    return cause == EINTR ? 0 : error_set_kind(error, ERROR_TRANSIENT, "it went silent");
}

static void set_options(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

static struct tls_channel *shake_hands(int fd, const struct tls_key *key, int (*shake)(SSL *tls),
                                       struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_context);
    struct tls_channel *channel = memory_new(sizeof(*channel));
    *channel = (struct tls_channel){memory_checked(SSL_new(context)), fd, key};
    SSL_set_app_data(channel->tls, channel);
    SSL_set_fd(channel->tls, fd);
    /* Refuses a server that offers a certificate in place of the key. */
    if (shake == SSL_connect)
        SSL_set_verify(channel->tls, SSL_VERIFY_PEER, NULL);
    for (int outcome; (outcome = shake(channel->tls)) <= 0;)
        if (explain(channel, outcome, error) < 0) {
            tls_channel_close(channel);
            return NULL;
        }
    return channel;
}

/* 0 is no limit. */
static void set_timeout(int fd, double seconds)
{
    struct timeval limit = {.tv_sec = seconds > 0 ? MAX((time_t)seconds, 1) : 0};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
}

struct tls_channel *tls_channel_accept(int fd, const struct tls_key *key, double timeout,
                                       struct error *error)
{
    set_timeout(fd, timeout);
    set_options(fd);
    return shake_hands(fd, key, SSL_accept, error);
}

int tls_channel_dial(const char *host, const char *port, double timeout, struct error *error)
{
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM,
                              .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    struct addrinfo *address = NULL;
    if (getaddrinfo(host, port, &wanted, &address) != 0)
        return error_set(error, "'%s' is no address", host);
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    set_timeout(fd, timeout);
    set_options(fd);
    if (connect(fd, address->ai_addr, address->ai_addrlen) < 0) {
        errno = errno == EINPROGRESS ? ETIMEDOUT : errno;
        error_system(error, "%s, port %s", host, port);
        io_close(&fd);
    }
    freeaddrinfo(address);
    return fd;
}

struct tls_channel *tls_channel_greet(int fd, const struct tls_key *key, double timeout,
                                      struct error *error)
{
    set_timeout(fd, timeout);
    return shake_hands(fd, key, SSL_connect, error);
}

struct tls_channel *tls_channel_connect(const char *host, const char *port,
                                        const struct tls_key *key, struct error *error)
{
    struct error cause = {0};
    int fd = tls_channel_dial(host, port, 0, &cause);
    if (fd >= 0)
        return tls_channel_greet(fd, key, 0, error);
    error_set_kind(error, cause.kind, "cannot reach the job's first node at %s", cause.text);
    return NULL;
}

void tls_channel_make_bulk(struct tls_channel *channel)
{
    SSL *tls = channel->tls;
    SSL_set_default_read_buffer_len(tls, TLS_READ_AHEAD);
    SSL_set_read_ahead(tls, true);
    SSL_clear_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    BIO *gathering = memory_checked(BIO_new(BIO_f_buffer()));
    BIO_set_write_buffer_size(gathering, BULK_BUFFER);
    SSL_set0_wbio(tls,
                  BIO_push(gathering, memory_checked(BIO_new_socket(channel->fd, BIO_NOCLOSE))));
}

int tls_channel_fd(const struct tls_channel *channel)
{
    return channel->fd;
}

void tls_channel_close(struct tls_channel *channel)
{
    if (!channel)
        return;
    SSL_free(channel->tls);
    close(channel->fd);
    free(channel);
}

int tls_channel_write(struct tls_channel *channel, const struct buffer *bytes, struct error *error)
{
    for (size_t written; bytes && bytes->length > 0 &&
                         !SSL_write_ex(channel->tls, bytes->data, bytes->length, &written);)
        if (explain(channel, 0, error) < 0)
            return -1;
    while (BIO_flush(SSL_get_wbio(channel->tls)) <= 0)
        if (errno != EINTR)
            return error_system(error, "the connection was lost");
    return 0;
}

int tls_channel_read(struct tls_channel *channel, void *bytes, size_t length, struct error *error)
{
    for (size_t filled = 0, count = 0; filled < length; filled += count)
        if (!SSL_read_ex(channel->tls, (char *)bytes + filled, length - filled, &count) &&
            explain(channel, 0, error) < 0)
            return -1;
    return 0;
}

/* A frame is the lengths of its head and body, as four bytes each, and then those two. */
int tls_channel_send(struct tls_channel *channel, struct json_object *head,
                     const struct buffer *shared, const struct buffer *own, struct error *error)
{
    const char *line = json_line(head);
    size_t body_length = (shared ? shared->length : 0) + (own ? own->length : 0);
    if (strlen(line) > LARGEST_HEAD || body_length > LARGEST_BODY)
        return error_set(error, "a list of files is larger than %s", units_size(LARGEST_BODY).text);
    AUTO_BUFFER struct buffer start = {0};
    buffer_add(&start, (uint32_t[]){htonl((uint32_t)strlen(line)), htonl((uint32_t)body_length)},
               2 * sizeof(uint32_t));
    buffer_add_text(&start, line);
    return tls_channel_write(channel, &start, error) < 0 ||
                   tls_channel_write(channel, shared, error) < 0
               ? -1
               : tls_channel_write(channel, own, error);
}

static int read_exactly(struct tls_channel *channel, size_t length, struct buffer *into,
                        struct error *error)
{
    for (size_t step; (step = MIN(length, READ_STEP)) > 0; length -= step) {
        if (tls_channel_read(channel, buffer_extend(into, step), step, error) < 0)
            return -1;
    }
    return 0;
}

int tls_channel_receive(struct tls_channel *channel, struct frame *frame, struct error *error)
{
    AUTO_BUFFER struct buffer head = {0};
    uint32_t lengths[2];
    frame_free(frame);
    if (read_exactly(channel, sizeof(lengths), &head, error) < 0)
        return -1;
    memcpy(lengths, buffer_text(&head), sizeof(lengths));
    if (ntohl(lengths[0]) > LARGEST_HEAD || ntohl(lengths[1]) > LARGEST_BODY)
        return error_set(error, "it sent a frame that is too large");
    buffer_truncate(&head, 0);
    if (read_exactly(channel, ntohl(lengths[0]), &head, error) < 0 ||
        read_exactly(channel, ntohl(lengths[1]), &frame->body, error) < 0)
        return -1;
    frame->head = json_parse(buffer_text(&head), "its frame", error);
    return frame->head ? 0 : -1;
}

void frame_free(struct frame *frame)
{
    json_release(&frame->head);
    buffer_free(&frame->body);
}
