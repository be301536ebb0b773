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

struct team *team_start(const struct porter_plan *plan, struct error *error)
{
    struct porter *porter = porter_start(plan, error);
    if (!porter)
        return NULL;
    struct team *team = memory_new(sizeof(*team));
    *team = (struct team){.members = memory_new(plan->nodes->count * sizeof(struct team_member)),
                          .count = plan->nodes->count,
                          .porter = porter,
                          .context = plan->context,
                          .patience = plan->patience};
    for (size_t i = 0; i < team->count; i++)
        team->members[i].node = plan->nodes->items[i];
    return team;
}

static void settle(struct team_member *member)
{
    json_release(&member->order);
    buffer_free(&member->own);
}

static void lose(struct team *team, size_t index, const struct error *error)
{
    struct team_member *member = &team->members[index];
    member->lost = true;
    text_replace(&member->failure, text_format("the node is lost: %s", error->text));
    frame_free(&member->reply);
    settle(member);
    porter_drop(team->porter, index, true);
}

/* An agent that died is started again. One that went silent may still be at work, so is not. */
static void break_off(struct team *team, size_t index, const struct error *error)
{
    struct team_member *member = &team->members[index];
    if (error->kind == ERROR_TRANSIENT || team->cancelling || member->repeats++ == MOST_REPEATS) {
        lose(team, index, error);
        return;
    }
    member->sent = false;
    porter_drop(team->porter, index, false);
}

/* Returns the link on which the member's reply will come, once its order is out. */
static struct link *deliver(struct team *team, size_t index)
{
    struct team_member *member = &team->members[index];
    struct link *link = NULL;
    bool is_new = false;
    struct error error;
    if (!member->order)
        return NULL;
    if (porter_link(team->porter, index, &link, &is_new, &error) < 0) {
        lose(team, index, &error);
        return NULL;
    }
    if (is_new)
        member->sent = member->introduced = false;
    if (!link || member->sent)
        return link;
    AUTO_JSON struct json_object *introduction =
        member->introduced ? NULL : team->introduce(team->context, member->node);
    if ((introduction && link_send(link, introduction, NULL, NULL, &error) < 0) ||
        link_send(link, member->order, member->shared, &member->own, &error) < 0) {
        break_off(team, index, &error);
        return NULL;
    }
    member->sent = member->introduced = true;
    member->silent_for = 0;
    return link;
}

void team_order(struct team *team, size_t index, struct json_object *order,
                const struct buffer *shared, struct buffer *own)
{
    struct team_member *member = &team->members[index];
    frame_free(&member->reply);
    member->order = json_object_get(order);
    member->shared = shared;
    member->own = own ? *own : (struct buffer){0};
    if (own)
        *own = (struct buffer){0};
    member->sent = team->cancelling = false;
    member->repeats = 0;
    if (member->lost)
        settle(member);
    deliver(team, index);
}

/* Any frame shows that the agent lives, and may bring lines for the log. */
static void hear(struct team *team, size_t index, struct link *link)
{
    struct team_member *member = &team->members[index];
    struct error error;
    if (link_receive(link, &member->reply, &error) < 0) {
        frame_free(&member->reply);
        break_off(team, index, &error);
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

size_t team_poll(struct team *team, double seconds)
{
    AUTO_FREE struct link **links = memory_new(team->count * sizeof(struct link *));
    AUTO_FREE struct pollfd *events = memory_new((team->count + 1) * sizeof(*events));
    eventfd_t ignored;
    eventfd_read(porter_event_fd(team->porter), &ignored);
    size_t unanswered = 0;
    for (size_t i = 0; i < team->count; i++) {
        links[i] = deliver(team, i);
        events[i] = (struct pollfd){links[i] ? link_fd(links[i]) : -1, POLLIN, 0};
        unanswered += team->members[i].order != NULL;
    }
    events[team->count] = (struct pollfd){porter_event_fd(team->porter), POLLIN, 0};
    if (unanswered > 0)
        poll(events, team->count + 1, (int)(seconds * 1000));

    double now = clock_monotonic();
    double gap = MIN(now - team->polled_at, LONGEST_COUNTED_GAP);
    team->polled_at = now;
    unanswered = 0;
    for (size_t i = 0; i < team->count; i++) {
        struct error silence;
        if (events[i].revents) {
            hear(team, i, links[i]);
        } else if (links[i] && (team->members[i].silent_for += gap) > team->patience) {
            error_set(&silence, "it has been silent for %.0f s", team->patience);
            lose(team, i, &silence);
        }
        unanswered += team->members[i].order != NULL;
    }
    return unanswered;
}

void team_cancel(struct team *team)
{
    if (team->cancelling)
        return;
    team->cancelling = true;
    AUTO_JSON struct json_object *cancel = json_object_new_object();
    json_set_flag(cancel, "cancel", true);
    for (size_t i = 0; i < team->count; i++) {
        struct team_member *member = &team->members[i];
        struct link *link = member->sent ? deliver(team, i) : NULL;
        struct error error;
        if (link && link_send(link, cancel, NULL, NULL, &error) < 0) {
            break_off(team, i, &error);
        } else if (member->order && !member->sent) {
            member->reply.head = json_object_new_object();
            json_set_text(member->reply.head, "error", "interrupted");
            json_set_number(member->reply.head, "error-kind", ERROR_CANCELLED);
            settle(member);
        }
    }
}

void team_reintroduce(struct team *team)
{
    for (size_t i = 0; i < team->count; i++)
        team->members[i].introduced = false;
}

const char *team_failure(const struct team_member *member)
{
    return member->lost ? member->failure : json_text(member->reply.head, "error");
}

void team_free(struct team *team)
{
    if (!team)
        return;
    porter_free(team->porter);
    for (size_t i = 0; i < team->count; i++) {
        settle(&team->members[i]);
        frame_free(&team->members[i].reply);
        free(team->members[i].failure);
    }
    free(team->members);
    free(team);
}
