#include "rpc/follower.h"

#include "common/io.h"
#include "common/message.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#define HEARTBEAT_MILLISECONDS 500

struct duty {
    struct follower *follower;
    struct frame order;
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

static int send_with_notes(struct tls_channel *link, struct json_object *head,
                           const struct buffer *body, struct error *error)
{
    pthread_mutex_lock(&notes_lock);
    json_set_strings(head, "notes", &notes);
    strings_free(&notes);
    pthread_mutex_unlock(&notes_lock);
    return tls_channel_send(link, head, body, NULL, error);
}

int follower_init(struct follower *follower, struct error *error)
{
    const char *invitation = getenv(RPC_VARIABLE);
    const char *key = invitation ? strchr(invitation, ':') : NULL;
    if (!key || strlen(key + 1) != TLS_KEY_DIGITS)
        return error_set(error, "only another agent starts this one");
    const char *host = text_from_environment("SLURM_LAUNCH_NODE_IPADDR");
    follower->host = text_copy(host ? host : "127.0.0.1");
    follower->port = text_slice(invitation, (size_t)(key - invitation));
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
    struct tls_channel *link =
        tls_channel_connect(follower->host, follower->port, &follower->key, error);
    if (!link || tls_channel_send(link, hello, NULL, NULL, error) == 0)
        return link;
    tls_channel_close(link);
    return NULL;
}

static void report_failure(struct frame *reply, const struct error *error)
{
    json_set_text(reply->head, "error", error->text);
    json_set_number(reply->head, "error-kind", error->kind);
}

static void *work(void *context)
{
    struct duty *duty = context;
    struct error error;
    if (duty->follower->obey(duty->follower->context, &duty->order, &duty->reply, &error) < 0)
        report_failure(&duty->reply, &error);
    eventfd_write(duty->finished, 1);
    return NULL;
}

/* Anything that comes during an order is a cancellation, or the end of the first node. */
static int accompany(struct tls_channel *link, struct duty *duty, struct error *error)
{
    struct pollfd events[] = {{duty->finished, POLLIN, 0}, {tls_channel_fd(link), POLLIN, 0}};
    struct frame cancellation = {0};
    int result = 0;
    while (result == 0 && !events[0].revents) {
        AUTO_JSON struct json_object *heartbeat = json_object_new_object();
        if (poll(events, COUNT_OF(events), HEARTBEAT_MILLISECONDS) == 0)
            result = send_with_notes(link, heartbeat, NULL, error);
        else if (events[1].revents)
            result = tls_channel_receive(link, &cancellation, error);
        if (result < 0 || cancellation.head)
            duty->follower->cancelled = true;
    }
    frame_free(&cancellation);
    return result;
}

static int carry_out(struct tls_channel *link, struct duty *duty, const struct error *unmet,
                     struct error *error)
{
    AUTO_CLOSE int finished = duty->finished = eventfd(0, EFD_CLOEXEC);
    duty->follower->cancelled = false;
    duty->reply.head = json_object_new_object();
    json_set_flag(duty->reply.head, "done", true);
    int result = 0;
    pthread_t thread;
    if (unmet) {
        report_failure(&duty->reply, unmet);
    } else if (finished < 0 || pthread_create(&thread, NULL, work, duty) != 0) {
        result = error_set(error, "cannot start a thread");
    } else {
        result = accompany(link, duty, error);
        pthread_join(thread, NULL);
    }
    if (result == 0)
        result = send_with_notes(link, duty->reply.head, &duty->reply.body, error);
    frame_free(&duty->reply);
    return result;
}

int follower_serve(struct follower *follower, struct error *error)
{
    struct tls_channel *link = say_hello(follower, NULL, error);
    if (!link)
        return -1;
    struct duty duty = {.follower = follower};
    struct error unmet;
    bool met = true;
    message_divert(keep_note);
    for (int result = 0; result == 0 && tls_channel_receive(link, &duty.order, error) == 0;) {
        if (json_text(duty.order.head, "order"))
            result = carry_out(link, &duty, met ? NULL : &unmet, error);
        else if (!json_flag(duty.order.head, "cancel"))
            met = follower->meet(follower->context, duty.order.head, &unmet) == 0;
    }
    message_divert(NULL);
    strings_free(&notes);
    frame_free(&duty.order);
    tls_channel_close(link);
    return 0;
}

struct json_object *follower_ask(const struct follower *follower, struct json_object *request,
                                 struct error *error)
{
    struct frame reply = {0};
    struct tls_channel *link = say_hello(follower, request, error);
    if (link && tls_channel_receive(link, &reply, error) < 0)
        error_prefix(error, "no answer from the job's first node");
    tls_channel_close(link);
    buffer_free(&reply.body);
    return reply.head;
}

void follower_free(struct follower *follower)
{
    free(follower->host);
    free(follower->port);
}
