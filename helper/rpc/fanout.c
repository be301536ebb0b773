#include "rpc/fanout.h"

#include "common/clock.h"
#include "common/message.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define MOST_REPEATS 3
/* A longer gap between two polls means that we were suspended or busy ourselves. */
#define LONGEST_COUNTED_GAP 0.5
/* A poll goes through all followers, so one for each heartbeat would cost their number squared. */
#define PAUSE_FOR_A_FOLLOWER 10e-6

struct fanout *fanout_start(const struct supervisor_plan *plan, struct error *error)
{
    struct supervisor *supervisor = supervisor_start(plan, error);
    if (!supervisor)
        return NULL;
    struct fanout *fanout = memory_new(sizeof(*fanout));
    *fanout =
        (struct fanout){.followers = memory_new(plan->nodes->count * sizeof(struct fanout_node)),
                        .count = plan->nodes->count,
                        .supervisor = supervisor,
                        .context = plan->context,
                        .timeout = plan->timeout};
    for (size_t i = 0; i < fanout->count; i++)
        fanout->followers[i].node = plan->nodes->items[i];
    return fanout;
}

static void finish_request(struct fanout_node *follower)
{
    json_release(&follower->request);
    buffer_free(&follower->own);
}

static void lose(struct fanout *fanout, size_t index, const struct error *error)
{
    struct fanout_node *follower = &fanout->followers[index];
    follower->lost = true;
    text_replace(&follower->failure, text_format("the node is lost: %s", error->text));
    frame_free(&follower->reply);
    finish_request(follower);
    supervisor_drop(fanout->supervisor, index, true);
}

/* An agent that died is started again. One that went silent may still be at work, so is not. */
static void break_off(struct fanout *fanout, size_t index, const struct error *error)
{
    struct fanout_node *follower = &fanout->followers[index];
    if (error->kind == ERROR_TRANSIENT || fanout->cancelling ||
        follower->repeats++ == MOST_REPEATS) {
        lose(fanout, index, error);
        return;
    }
    follower->sent = false;
    supervisor_drop(fanout->supervisor, index, false);
}

/* Returns the channel on which the follower's reply will come, once its request is out. */
static struct tls_channel *send_request(struct fanout *fanout, size_t index)
{
    struct fanout_node *follower = &fanout->followers[index];
    struct tls_channel *channel = NULL;
    bool is_new = false;
    struct error error;
    if (!follower->request)
        return NULL;
    if (supervisor_channel(fanout->supervisor, index, &channel, &is_new, &error) < 0) {
        lose(fanout, index, &error);
        return NULL;
    }
    if (is_new)
        follower->sent = follower->had_handshake = false;
    if (!channel || follower->sent)
        return channel;
    AUTO_JSON struct json_object *handshake =
        follower->had_handshake ? NULL : fanout->make_handshake(fanout->context, follower->node);
    if ((handshake && tls_channel_send(channel, handshake, NULL, NULL, &error) < 0) ||
        tls_channel_send(channel, follower->request, follower->shared, &follower->own, &error) <
            0) {
        break_off(fanout, index, &error);
        return NULL;
    }
    follower->sent = follower->had_handshake = true;
    follower->silent_for = 0;
    return channel;
}

void fanout_request(struct fanout *fanout, size_t index, struct json_object *request,
                    const struct buffer *shared, struct buffer *own)
{
    struct fanout_node *follower = &fanout->followers[index];
    frame_free(&follower->reply);
    follower->request = json_object_get(request);
    follower->shared = shared;
    follower->own = own ? *own : (struct buffer){0};
    if (own)
        *own = (struct buffer){0};
    follower->sent = fanout->cancelling = false;
    follower->repeats = 0;
    if (follower->lost)
        finish_request(follower);
    send_request(fanout, index);
}

/* Any frame shows that the agent lives, and may bring lines for the log. */
static void hear(struct fanout *fanout, size_t index, struct tls_channel *channel)
{
    struct fanout_node *follower = &fanout->followers[index];
    struct error error;
    if (tls_channel_receive(channel, &follower->reply, &error) < 0) {
        frame_free(&follower->reply);
        break_off(fanout, index, &error);
        return;
    }
    follower->silent_for = 0;
    AUTO_STRINGS struct strings notes = {0};
    json_strings(follower->reply.head, "notes", &notes);
    for (size_t i = 0; i < notes.count; i++)
        message("%s: %s", follower->node, notes.items[i]);
    if (json_flag(follower->reply.head, "done"))
        finish_request(follower);
    else
        frame_free(&follower->reply);
}

size_t fanout_poll(struct fanout *fanout, double seconds)
{
    AUTO_FREE struct tls_channel **channels =
        memory_new(fanout->count * sizeof(struct tls_channel *));
    AUTO_FREE struct pollfd *events = memory_new((fanout->count + 1) * sizeof(*events));
    eventfd_t ignored;
    eventfd_read(supervisor_event_fd(fanout->supervisor), &ignored);
    size_t unanswered = 0;
    for (size_t i = 0; i < fanout->count; i++) {
        channels[i] = send_request(fanout, i);
        events[i] = (struct pollfd){channels[i] ? tls_channel_fd(channels[i]) : -1, POLLIN, 0};
        unanswered += fanout->followers[i].request != NULL;
    }
    events[fanout->count] = (struct pollfd){supervisor_event_fd(fanout->supervisor), POLLIN, 0};
    if (unanswered > 0) {
        clock_sleep(MIN(seconds, (double)fanout->count * PAUSE_FOR_A_FOLLOWER));
        poll(events, fanout->count + 1, (int)(seconds * 1000));
    }

    double now = clock_monotonic();
    double gap = MIN(now - fanout->polled_at, LONGEST_COUNTED_GAP);
    fanout->polled_at = now;
    unanswered = 0;
    for (size_t i = 0; i < fanout->count; i++) {
        struct error silence;
        if (events[i].revents) {
            hear(fanout, i, channels[i]);
        } else if (channels[i] && (fanout->followers[i].silent_for += gap) > fanout->timeout) {
            error_set(&silence, "it has been silent for %.0f s", fanout->timeout);
            lose(fanout, i, &silence);
        }
        unanswered += fanout->followers[i].request != NULL;
    }
    return unanswered;
}

void fanout_cancel(struct fanout *fanout)
{
    if (fanout->cancelling)
        return;
    fanout->cancelling = true;
    AUTO_JSON struct json_object *cancel = json_object_new_object();
    json_set_flag(cancel, "cancel", true);
    for (size_t i = 0; i < fanout->count; i++) {
        struct fanout_node *follower = &fanout->followers[i];
        struct tls_channel *channel = follower->sent ? send_request(fanout, i) : NULL;
        struct error error;
        if (channel && tls_channel_send(channel, cancel, NULL, NULL, &error) < 0) {
            break_off(fanout, i, &error);
        } else if (follower->request && !follower->sent) {
            follower->reply.head = json_object_new_object();
            json_set_text(follower->reply.head, "error", "interrupted");
            json_set_number(follower->reply.head, "error-kind", ERROR_CANCELLED);
            finish_request(follower);
        }
    }
}

void fanout_repeat_handshake(struct fanout *fanout)
{
    for (size_t i = 0; i < fanout->count; i++)
        fanout->followers[i].had_handshake = false;
}

const char *fanout_failure(const struct fanout_node *follower)
{
    return follower->lost ? follower->failure : json_text(follower->reply.head, "error");
}

void fanout_free(struct fanout *fanout)
{
    if (!fanout)
        return;
    supervisor_free(fanout->supervisor);
    for (size_t i = 0; i < fanout->count; i++) {
        finish_request(&fanout->followers[i]);
        frame_free(&fanout->followers[i].reply);
        free(fanout->followers[i].failure);
    }
    free(fanout->followers);
    free(fanout);
}
