#include "sharing/serve.h"

#include "common/clock.h"
#include "sharing/cached_files.h"

#include <fcntl.h>
#include <sys/param.h>

#define HEARTBEAT_SECONDS 0.5
/* Small files that come one by one would otherwise each cost a batch. */
#define GATHERING_SECONDS 0.002
#define PIECES_AT_ONCE 256

struct subscription {
    struct piece_server *server;
    struct tls_channel *channel;
    struct holdings *holdings;
    const struct buffer *wanted;
    size_t unsent;
    size_t log_read;
    struct buffer batch;
    double sent_at;
};

void serve_init(struct piece_server *server, struct engine *engine)
{
    *server =
        (struct piece_server){SERVER_IDLE, .engine = engine, .lock = PTHREAD_MUTEX_INITIALIZER,
                              .change = PTHREAD_COND_INITIALIZER};
}

/* The manifests or the holdings; NULL if it is time for a heartbeat, or to stop. */
static const void *wait_for(struct piece_server *server, bool manifests)
{
    double deadline = clock_monotonic() + HEARTBEAT_SECONDS;
    const void *found;
    pthread_mutex_lock(&server->lock);
    while (!(found = manifests ? (const void *)server->manifests : server->holdings) &&
           !server->stopping && clock_wait(&server->change, &server->lock, deadline))
        continue;
    pthread_mutex_unlock(&server->lock);
    return found;
}

static void send_manifests(struct piece_server *server, struct tls_channel *channel)
{
    for (const struct buffer *manifests = NULL; !manifests && !server->stopping;) {
        manifests = wait_for(server, true);
        AUTO_JSON struct json_object *head = json_object_new_object();
        json_set_flag(head, MANIFESTS_KEY, manifests != NULL);
        if (tls_channel_send(channel, head, manifests, NULL, &(struct error){0}) < 0)
            return;
    }
}

static bool send_batch(struct subscription *subscription)
{
    struct error ignored;
    wire_end_batch(&subscription->batch);
    int result = tls_channel_write(subscription->channel, &subscription->batch, &ignored);
    wire_begin_batch(&subscription->batch);
    subscription->sent_at = clock_monotonic();
    return result == 0 && !subscription->server->stopping;
}

static bool is_wanted(const struct subscription *subscription, size_t piece)
{
    return subscription->wanted->data[piece / CHAR_BIT] >> piece % CHAR_BIT & 1;
}

/* Packs the next of what the log has up to `end`. */
static bool pack_some(struct subscription *subscription, size_t end)
{
    struct holdings *holdings = subscription->holdings;
    uint32_t pieces[PIECES_AT_ONCE];
    size_t count = 0;
    for (; subscription->log_read < end && count < PIECES_AT_ONCE; subscription->log_read++)
        if (is_wanted(subscription, holdings->log[subscription->log_read]))
            pieces[count++] = holdings->log[subscription->log_read];
    struct piece_server *server = subscription->server;
    cached_files_describe(holdings, server->engine, pieces, count, &server->stopping);
    for (size_t i = 0; i < count; i++) {
        holdings_pack(holdings, pieces[i], &subscription->batch);
        subscription->unsent--;
        if (subscription->batch.length > FULL_BATCH && !send_batch(subscription))
            return false;
    }
    return true;
}

static bool send_news(struct subscription *subscription)
{
    struct holdings *holdings = subscription->holdings;
    size_t unsent = subscription->unsent;
    size_t end = holdings_wait(holdings, subscription->log_read, HEARTBEAT_SECONDS);
    if (!pack_some(subscription, end))
        return false;
    if (subscription->log_read < end && subscription->unsent == unsent)
        return true;
    bool is_due = subscription->batch.length > sizeof(uint32_t) ||
                  clock_monotonic() >= subscription->sent_at + HEARTBEAT_SECONDS;
    if (is_due && !send_batch(subscription))
        return false;
    if (subscription->unsent > 0 && holdings_wait(holdings, 0, 0) == subscription->log_read)
        clock_sleep(GATHERING_SECONDS);
    return !subscription->server->stopping;
}

static void send_pieces(struct subscription *subscription, size_t piece_count)
{
    tls_channel_make_bulk(subscription->channel);
    wire_begin_batch(&subscription->batch);
    while (!(subscription->holdings = (struct holdings *)wait_for(subscription->server, false)))
        if (!send_batch(subscription))
            return;
    if (piece_count != subscription->holdings->layout->piece_count ||
        subscription->wanted->length != howmany(piece_count, CHAR_BIT))
        return;
    for (size_t piece = 0; piece < piece_count; piece++)
        subscription->unsent += is_wanted(subscription, piece);
    while (subscription->unsent > 0 && send_news(subscription))
        continue;
}

static void serve_connection(void *context, int fd)
{
    struct piece_server *server = context;
    struct error ignored;
    struct frame request = {0};
    struct tls_channel *channel =
        tls_channel_accept(fcntl(fd, F_DUPFD_CLOEXEC, 0), server->key,
                           server->engine->settings->stall_seconds, &ignored);
    struct subscription subscription = {server, channel, .wanted = &request.body};
    if (channel && tls_channel_receive(channel, &request, &ignored) == 0) {
        if (json_flag(request.head, MANIFESTS_KEY))
            send_manifests(server, channel);
        else
            send_pieces(&subscription, json_number(request.head, PIECE_COUNT_KEY));
    }
    buffer_free(&subscription.batch);
    frame_free(&request);
    tls_channel_close(channel);
}

unsigned serve_start(struct piece_server *server, const struct tls_key *key, struct error *error)
{
    unsigned port;
    int listener = tls_channel_listen(&port, error);
    if (listener < 0)
        return 0;
    server->key = key;
    if (server_start(&server->server, listener, serve_connection, server) == 0)
        return port;
    error_system(error, "cannot start a thread");
    return 0;
}

void serve_manifests(struct piece_server *server, const struct buffer *manifests)
{
    pthread_mutex_lock(&server->lock);
    server->manifests = manifests;
    pthread_cond_broadcast(&server->change);
    pthread_mutex_unlock(&server->lock);
}

void serve_holdings(struct piece_server *server, struct holdings *holdings)
{
    pthread_mutex_lock(&server->lock);
    server->holdings = holdings;
    pthread_cond_broadcast(&server->change);
    pthread_mutex_unlock(&server->lock);
}

void serve_stop(struct piece_server *server)
{
    pthread_mutex_lock(&server->lock);
    server->stopping = true;
    pthread_cond_broadcast(&server->change);
    pthread_mutex_unlock(&server->lock);
    server_cut_off(&server->server);
    serve_init(server, server->engine);
}
