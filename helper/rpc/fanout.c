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

struct fanout *fanout_start(const struct supervisor_plan *plan, struct error *error)
{
    struct supervisor *supervisor = supervisor_start(plan, error);
    if (!supervisor)
        return NULL;
    struct fanout *fanout = memory_new(sizeof(*fanout));
    *fanout =
        (struct fanout){.members = memory_new(plan->nodes->count * sizeof(struct fanout_node)),
                        .count = plan->nodes->count,
                        .supervisor = supervisor,
                        .context = plan->context,
                        .timeout = plan->timeout};
    for (size_t i = 0; i < fanout->count; i++)
        fanout->members[i].node = plan->nodes->items[i];
    return fanout;
}

static void settle(struct fanout_node *member)
{
    json_release(&member->order);
    buffer_free(&member->own);
}

static void lose(struct fanout *fanout, size_t index, const struct error *error)
{
    struct fanout_node *member = &fanout->members[index];
    member->lost = true;
    text_replace(&member->failure, text_format("the node is lost: %s", error->text));
    frame_free(&member->reply);
    settle(member);
    supervisor_drop(fanout->supervisor, index, true);
}

/* An agent that died is started again. One that went silent may still be at work, so is not. */
static void break_off(struct fanout *fanout, size_t index, const struct error *error)
{
    struct fanout_node *member = &fanout->members[index];
    if (error->kind == ERROR_TRANSIENT || fanout->cancelling || member->repeats++ == MOST_REPEATS) {
        lose(fanout, index, error);
        return;
    }
    member->sent = false;
    supervisor_drop(fanout->supervisor, index, false);
}

/* Returns the link on which the member's reply will come, once its order is out. */
static struct tls_channel *deliver(struct fanout *fanout, size_t index)
{
    struct fanout_node *member = &fanout->members[index];
    struct tls_channel *link = NULL;
    bool is_new = false;
    struct error error;
    if (!member->order)
        return NULL;
    if (supervisor_link(fanout->supervisor, index, &link, &is_new, &error) < 0) {
        lose(fanout, index, &error);
        return NULL;
    }
    if (is_new)
        member->sent = member->introduced = false;
    if (!link || member->sent)
        return link;
    AUTO_JSON struct json_object *introduction =
        member->introduced ? NULL : fanout->introduce(fanout->context, member->node);
    if ((introduction && tls_channel_send(link, introduction, NULL, NULL, &error) < 0) ||
        tls_channel_send(link, member->order, member->shared, &member->own, &error) < 0) {
        break_off(fanout, index, &error);
        return NULL;
    }
    member->sent = member->introduced = true;
    member->silent_for = 0;
    return link;
}

void fanout_request(struct fanout *fanout, size_t index, struct json_object *order,
                    const struct buffer *shared, struct buffer *own)
{
    struct fanout_node *member = &fanout->members[index];
    frame_free(&member->reply);
    member->order = json_object_get(order);
    member->shared = shared;
    member->own = own ? *own : (struct buffer){0};
    if (own)
        *own = (struct buffer){0};
    member->sent = fanout->cancelling = false;
    member->repeats = 0;
    if (member->lost)
        settle(member);
    deliver(fanout, index);
}

/* Any frame shows that the agent lives, and may bring lines for the log. */
static void hear(struct fanout *fanout, size_t index, struct tls_channel *link)
{
    struct fanout_node *member = &fanout->members[index];
    struct error error;
    if (tls_channel_receive(link, &member->reply, &error) < 0) {
        frame_free(&member->reply);
        break_off(fanout, index, &error);
        return;
    }
    member->silent_for = 0;
    AUTO_STRINGS struct strings notes = {0};
    json_strings(member->reply.head, "notes", &notes);
    for (size_t i = 0; i < notes.count; i++)
        message("%s: %s", member->node, notes.items[i]);
    if (json_flag(member->reply.head, "done"))
        settle(member);
    else
        frame_free(&member->reply);
}

size_t fanout_poll(struct fanout *fanout, double seconds)
{
    AUTO_FREE struct tls_channel **links = memory_new(fanout->count * sizeof(struct tls_channel *));
    AUTO_FREE struct pollfd *events = memory_new((fanout->count + 1) * sizeof(*events));
    eventfd_t ignored;
    eventfd_read(supervisor_event_fd(fanout->supervisor), &ignored);
    size_t unanswered = 0;
    for (size_t i = 0; i < fanout->count; i++) {
        links[i] = deliver(fanout, i);
        events[i] = (struct pollfd){links[i] ? tls_channel_fd(links[i]) : -1, POLLIN, 0};
        unanswered += fanout->members[i].order != NULL;
    }
    events[fanout->count] = (struct pollfd){supervisor_event_fd(fanout->supervisor), POLLIN, 0};
    if (unanswered > 0)
        poll(events, fanout->count + 1, (int)(seconds * 1000));

    double now = clock_monotonic();
    double gap = MIN(now - fanout->polled_at, LONGEST_COUNTED_GAP);
    fanout->polled_at = now;
    unanswered = 0;
    for (size_t i = 0; i < fanout->count; i++) {
        struct error silence;
        if (events[i].revents) {
            hear(fanout, i, links[i]);
        } else if (links[i] && (fanout->members[i].silent_for += gap) > fanout->timeout) {
            error_set(&silence, "it has been silent for %.0f s", fanout->timeout);
            lose(fanout, i, &silence);
        }
        unanswered += fanout->members[i].order != NULL;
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
        struct fanout_node *member = &fanout->members[i];
        struct tls_channel *link = member->sent ? deliver(fanout, i) : NULL;
        struct error error;
        if (link && tls_channel_send(link, cancel, NULL, NULL, &error) < 0) {
            break_off(fanout, i, &error);
        } else if (member->order && !member->sent) {
            member->reply.head = json_object_new_object();
            json_set_text(member->reply.head, "error", "interrupted");
            json_set_number(member->reply.head, "error-kind", ERROR_CANCELLED);
            settle(member);
        }
    }
}

void fanout_repeat_handshake(struct fanout *fanout)
{
    for (size_t i = 0; i < fanout->count; i++)
        fanout->members[i].introduced = false;
}

const char *fanout_failure(const struct fanout_node *member)
{
    return member->lost ? member->failure : json_text(member->reply.head, "error");
}

void fanout_free(struct fanout *fanout)
{
    if (!fanout)
        return;
    supervisor_free(fanout->supervisor);
    for (size_t i = 0; i < fanout->count; i++) {
        settle(&fanout->members[i]);
        frame_free(&fanout->members[i].reply);
        free(fanout->members[i].failure);
    }
    free(fanout->members);
    free(fanout);
}
