#include "job/background/snapshot_steps.h"

#include "job/nodes/leader.h"
#include "job/snapshot/snapshot.h"
#include "rpc/fanout.h"

#include <string.h>

/* These numbers are on the wire; see RPC_PROTOCOL. */
enum snapshot_step {
    STEP_FIND_CHANGED,
    STEP_TAKE,
    STEP_FIND_OUTDATED,
    STEP_DROP,
    STEP_GIVE_UP,
};

struct exchange {
    enum snapshot_step step;
    struct take take;
    const bool *rules;

    bool *found; /* of those rules */
    struct take_result *result;
};

static int step_here(struct job *job, const struct exchange *exchange, struct error *error)
{
    struct snapshots *snapshots = job->tracking.snapshots;
    uint64_t snapshot = exchange->take.snapshot;
    for (size_t i = 0; exchange->rules && i < job->plan.count; i++) {
        if (!exchange->rules[i])
            continue;
        if (exchange->step == STEP_FIND_CHANGED)
            exchange->found[i] =
                change_watch_is_due(&snapshots->watch, i, job->plan.routes[i].source.path);
        else if (exchange->step == STEP_FIND_OUTDATED)
            exchange->found[i] =
                take_is_outdated(job, snapshot, i, memchr(exchange->rules, true, i) != NULL);
        else
            take_settle(job, snapshot, i);
    }
    if (exchange->step == STEP_DROP)
        snapshots_drop(snapshots, snapshot);
    if (exchange->step == STEP_GIVE_UP) {
        held_files_restore(&job->identity);
        snapshots_free(snapshots);
    }
    return exchange->step == STEP_TAKE ? take_here(job, &exchange->take, exchange->result, error)
                                       : 0;
}

int snapshot_steps_handle(struct job *job, const struct frame *request, struct frame *reply,
                          struct error *error)
{
    struct json_object *head = request->head;
    AUTO_FREE bool *rules = memory_new(job->plan.count);
    AUTO_FREE bool *found = memory_new(job->plan.count);
    struct take_result result = {0};
    struct exchange exchange = {
        (enum snapshot_step)json_number(head, "step"),
        {json_number(head, "snapshot"), json_number(head, "rule"),
         json_flag(head, REQUEST_IN_BACKGROUND), (double)json_number(head, "quiet") / 1000,
         json_number(head, "earlier")},
        request_get_flags(head, "chosen", rules, job->plan.count) ? rules : NULL,
        found,
        &result};
    if (exchange.take.rule >= job->plan.count)
        return request_refuse(head, error);
    int outcome = step_here(job, &exchange, error);
    request_set_flags(reply->head, "found", found, job->plan.count);
    json_set_number(reply->head, "seen", result.seen);
    json_set_text(reply->head, "unfinished", result.unfinished);
    return outcome;
}

static void request_of_followers(struct job *job, const struct exchange *exchange)
{
    const struct take *take = &exchange->take;
    AUTO_JSON struct json_object *request =
        leader_new_request(&job->plan, &job->journal, REQUEST_SNAPSHOT);
    json_set_number(request, "step", exchange->step);
    json_set_number(request, "snapshot", take->snapshot);
    json_set_number(request, "rule", take->rule);
    json_set_flag(request, REQUEST_IN_BACKGROUND, take->is_periodic);
    json_set_number(request, "quiet", (uint64_t)(take->quiet * 1000));
    json_set_number(request, "earlier", take->earlier);
    if (exchange->rules)
        request_set_flags(request, "chosen", exchange->rules, job->plan.count);
    leader_request_all(job, request);
}

static void merge_reply(const struct job *job, const struct fanout_node *follower,
                        const struct exchange *exchange)
{
    struct json_object *head = follower->reply.head;
    AUTO_FREE bool *found = memory_new(job->plan.count);
    if (exchange->found && request_get_flags(head, "found", found, job->plan.count))
        for (size_t i = 0; i < job->plan.count; i++)
            exchange->found[i] |= found[i];
    if (!exchange->result)
        return;
    exchange->result->seen |= (unsigned)json_number(head, "seen");
    if (json_number(head, "seen") & SEEN_UNFINISHED)
        text_fit(exchange->result->unfinished, sizeof(exchange->result->unfinished),
                 FIRST_OF(json_text(head, "unfinished"), ""));
}

static int step_everywhere(struct job *job, const struct exchange *exchange, struct error *error)
{
    if (job->fanout)
        request_of_followers(job, exchange);
    int result = step_here(job, exchange, error);
    if (!job->fanout)
        return result;
    struct error theirs;
    if (leader_wait(job, &theirs) < 0 && result == 0) {
        *error = theirs;
        result = -1;
    }
    for (size_t i = 0; i < job->fanout->count; i++)
        merge_reply(job, &job->fanout->followers[i], exchange);
    return result;
}

int snapshot_steps_find_changed(struct job *job, const bool *asked, bool *changed,
                                struct error *error)
{
    return step_everywhere(job, &(struct exchange){STEP_FIND_CHANGED, {0}, asked, changed}, error);
}

int snapshot_steps_take(struct job *job, const struct take *take, struct take_result *result,
                        struct error *error)
{
    return step_everywhere(job, &(struct exchange){STEP_TAKE, *take, .result = result}, error);
}

int snapshot_steps_are_outdated(struct job *job, uint64_t snapshot, const bool *rules,
                                struct error *error)
{
    AUTO_FREE bool *found = memory_new(job->plan.count);
    if (step_everywhere(job, &(struct exchange){STEP_FIND_OUTDATED, {snapshot}, rules, found},
                        error) < 0)
        return -1;
    return memchr(found, true, job->plan.count) != NULL;
}

void snapshot_steps_drop(struct job *job, uint64_t snapshot, const bool *settled)
{
    struct error ignored;
    step_everywhere(job, &(struct exchange){STEP_DROP, {snapshot}, settled}, &ignored);
}

void snapshot_steps_give_up(struct job *job)
{
    struct error ignored;
    step_everywhere(job, &(struct exchange){STEP_GIVE_UP}, &ignored);
}
