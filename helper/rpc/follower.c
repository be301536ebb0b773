#include "rpc/follower.h"

#include "common/io.h"
#include "common/message.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#define HEARTBEAT_MILLISECONDS 500

struct exchange {
    struct follower *follower;
    struct frame request;
    struct frame reply;
    int finished;
};

static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;
static struct strings notes;

static void keep_note(const char *text)
{
    pthread_mutex_lock(&notes_lock);
    strings_add(&notes, text);
    pthread_mutex_unlock(&notes_lock);
}

static int send_with_notes(struct tls_channel *channel, struct json_object *head,
                           const struct buffer *body, struct error *error)
{
    pthread_mutex_lock(&notes_lock);
    json_set_strings(head, "notes", &notes);
    strings_free(&notes);
    pthread_mutex_unlock(&notes_lock);
    return tls_channel_send(channel, head, body, NULL, error);
}

int follower_init(struct follower *follower, struct error *error)
{
    const char *address = getenv(RPC_VARIABLE);
    const char *key = address ? strchr(address, ':') : NULL;
    if (!key || strlen(key + 1) != TLS_KEY_DIGITS)
        return error_set(error, "only another agent starts this one");
    const char *host = text_from_environment("SLURM_LAUNCH_NODE_IPADDR");
    follower->host = text_copy(host ? host : "127.0.0.1");
    follower->port = text_slice(address, (size_t)(key - address));
    text_fit(follower->key.digits, sizeof(follower->key.digits), key + 1);
    unsetenv(RPC_VARIABLE);
    return 0;
}

static struct tls_channel *say_hello(const struct follower *follower, struct json_object *request,
                                     struct error *error)
{
    AUTO_JSON struct json_object *hello = json_object_new_object();
    json_set_number(hello, "protocol", RPC_PROTOCOL);
    json_set_text(hello, "node", follower->node);
    if (request)
        json_object_object_add(hello, "request", json_object_get(request));
    struct tls_channel *channel =
        tls_channel_connect(follower->host, follower->port, &follower->key, error);
    if (!channel || tls_channel_send(channel, hello, NULL, NULL, error) == 0)
        return channel;
    tls_channel_close(channel);
    return NULL;
}

static void report_failure(struct frame *reply, const struct error *error)
{
    json_set_text(reply->head, "error", error->text);
    json_set_number(reply->head, "error-kind", error->kind);
}

static void *run_handler(void *context)
{
    struct exchange *exchange = context;
    struct error error;
    if (exchange->follower->handle_request(exchange->follower->context, &exchange->request,
                                           &exchange->reply, &error) < 0)
        report_failure(&exchange->reply, &error);
    eventfd_write(exchange->finished, 1);
    return NULL;
}

/* Anything that comes during a request is a cancellation, or the end of the first node. */
static int send_heartbeats(struct tls_channel *channel, struct exchange *exchange,
                           struct error *error)
{
    struct pollfd events[] = {{exchange->finished, POLLIN, 0},
                              {tls_channel_fd(channel), POLLIN, 0}};
    struct frame cancellation = {0};
    int result = 0;
    while (result == 0 && !events[0].revents) {
        AUTO_JSON struct json_object *heartbeat = json_object_new_object();
        if (poll(events, COUNT_OF(events), HEARTBEAT_MILLISECONDS) == 0)
            result = send_with_notes(channel, heartbeat, NULL, error);
        else if (events[1].revents)
            result = tls_channel_receive(channel, &cancellation, error);
        if (result < 0 || cancellation.head)
            exchange->follower->cancelled = true;
    }
    frame_free(&cancellation);
    return result;
}

static int serve_request(struct tls_channel *channel, struct exchange *exchange,
                         const struct error *handshake_error, struct error *error)
{
    AUTO_CLOSE int finished = exchange->finished = eventfd(0, EFD_CLOEXEC);
    exchange->follower->cancelled = false;
    exchange->reply.head = json_object_new_object();
    json_set_flag(exchange->reply.head, "done", true);
    int result = 0;
    pthread_t thread;
    if (handshake_error) {
        report_failure(&exchange->reply, handshake_error);
    } else if (finished < 0 || pthread_create(&thread, NULL, run_handler, exchange) != 0) {
        result = error_set(error, "cannot start a thread");
    } else {
        result = send_heartbeats(channel, exchange, error);
        pthread_join(thread, NULL);
    }
    if (result == 0)
        result = send_with_notes(channel, exchange->reply.head, &exchange->reply.body, error);
    frame_free(&exchange->reply);
    return result;
}

int follower_serve(struct follower *follower, struct error *error)
{
    struct tls_channel *channel = say_hello(follower, NULL, error);
    if (!channel)
        return -1;
    struct exchange exchange = {.follower = follower};
    struct error handshake_error;
    bool handshake_ok = true;
    message_divert(keep_note);
    for (int result = 0;
         result == 0 && tls_channel_receive(channel, &exchange.request, error) == 0;) {
        if (json_text(exchange.request.head, "order"))
            result =
                serve_request(channel, &exchange, handshake_ok ? NULL : &handshake_error, error);
        else if (!json_flag(exchange.request.head, "cancel"))
            handshake_ok = follower->handle_handshake(follower->context, exchange.request.head,
                                                      &handshake_error) == 0;
    }
    message_divert(NULL);
    strings_free(&notes);
    frame_free(&exchange.request);
    tls_channel_close(channel);
    return 0;
}

struct json_object *follower_ask(const struct follower *follower, struct json_object *request,
                                 struct error *error)
{
    struct frame reply = {0};
    struct tls_channel *channel = say_hello(follower, request, error);
    if (channel && tls_channel_receive(channel, &reply, error) < 0)
        error_prefix(error, "no answer from the job's first node");
    tls_channel_close(channel);
    buffer_free(&reply.body);
    return reply.head;
}

void follower_free(struct follower *follower)
{
    free(follower->host);
    free(follower->port);
}
