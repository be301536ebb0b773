#include "job/stage_in/all_nodes.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/plugin_protocol.h"
#include "job/nodes/leader.h"
#include "job/stage_in/split.h"
#include "job/stage_in/this_node.h"
#include "job/state/log.h"

#include <stdlib.h>

struct listing {
    const struct node_stage_in *intake;
    pthread_mutex_t lock;
    struct buffer records;
    size_t rule;
};

/* Stops everyone as soon as one node has failed. */
struct vigil {
    struct job *job;
    bool (*should_stop)(void *context);
    void *context;
};

static enum admission note_entry(struct transfer *transfer, const struct entry *entry,
                                 struct error *error)
{
    (void)error;
    struct listing *listing = transfer->context;
    if (node_stage_in_is_log(listing->intake, entry))
        return ADMIT_SKIP;
    pthread_mutex_lock(&listing->lock);
    manifest_add(&listing->records,
                 &(struct manifest_entry){entry->kind, entry->in_parts, entry->size, entry->version,
                                          entry->name});
    pthread_mutex_unlock(&listing->lock);
    return ADMIT_SKIP;
}

/* An input that %N makes differ from node to node is listed by each. */
static int list_and_deal(struct node_stage_in *intake, struct split *deal, bool *absent,
                         struct error *error)
{
    static const struct transfer_hooks HOOKS = {.admit = note_entry};
    struct job *job = intake->job;
    AUTO_FREE struct listing *listings = memory_new(job->plan.count * sizeof(*listings));
    AUTO_FREE struct transfer *transfers = memory_new(job->plan.count * sizeof(*transfers));
    size_t count = 0;
    for (size_t i = 0; i < job->plan.count; i++) {
        if (job->plan.expanded.rules[i].kind != RULE_IN ||
            job_source_depends_on_node(&job->plan, i))
            continue;
        listings[count] = (struct listing){intake, PTHREAD_MUTEX_INITIALIZER, .rule = i};
        transfers[count] = (struct transfer){&job->plan.routes[i], TRANSFER_LIST, &HOOKS,
                                             &listings[count], .scratch = job->identity.stage_dir};
        count++;
    }
    int result = job_run_transfers(job, NULL, transfers, count, error);
    for (size_t i = 0; i < count; i++) {
        size_t rule = listings[i].rule;
        if (transfers[i].failed)
            leader_fail_transfer(&intake->transfers[rule], &transfers[i].error);
        else if (rule_option(&job->plan.expanded.rules[rule], OPTION_SPLIT))
            split_split(deal, rule, &listings[i].records, job->identity.leads_from_outside);
        else
            split_to_all(deal, rule, &listings[i].records);
        absent[rule] = transfers[i].absent;
        buffer_free(&listings[i].records);
    }
    return result;
}

static bool any_node_failed(void *context)
{
    const struct vigil *vigil = context;
    const struct fanout *fanout = vigil->job->fanout;
    for (size_t i = 0; i < fanout->count; i++)
        if (fanout_failure(&fanout->members[i]))
            return true;
    return vigil->should_stop(vigil->context);
}

static int fetch_everywhere(struct node_stage_in *intake, struct split *deal,
                            struct script_env *script_env, struct error *error)
{
    struct job *job = intake->job;
    struct fanout *fanout = job->fanout;
    AUTO_JSON struct json_object *order =
        leader_new_request(&job->plan, &job->journal, REQUEST_STAGE_IN);
    for (size_t i = 0; i < fanout->count; i++)
        fanout_request(fanout, i, order, &deal->shared, &deal->own[i + 1]);
    AUTO_FREE struct manifest *manifests = memory_new(job->plan.count * sizeof(*manifests));
    split_read(&deal->shared, manifests, job->plan.count);
    split_read(&deal->own[0], manifests, job->plan.count);

    struct vigil vigil = {job, job->should_stop, job->stop_context};
    job_stop_when(job, any_node_failed, &vigil);
    int result = node_stage_in_run(intake, manifests, script_env, error);
    if (result < 0)
        fanout_cancel(fanout);
    struct error elsewhere;
    if (leader_wait(job, &elsewhere) < 0 && (result == 0 || error->kind == ERROR_CANCELLED)) {
        *error = elsewhere;
        result = -1;
    }
    job_stop_when(job, vigil.should_stop, vigil.context);
    for (size_t i = 0; i < fanout->count; i++) {
        struct json_object *outcomes =
            json_member(fanout->members[i].reply.head, "rules", json_type_array);
        for (size_t rule = 0; outcomes && rule < job->plan.count; rule++)
            leader_merge_transfer(&intake->transfers[rule], fanout->members[i].node,
                                  json_object_array_get_idx(outcomes, rule));
    }
    return result;
}

static int fetch_with_crew(struct node_stage_in *intake, struct script_env *script_env,
                           struct error *error)
{
    struct job *job = intake->job;
    struct split deal;
    split_init(&deal, job->identity.nodes.count);
    AUTO_FREE bool *absent = memory_new(job->plan.count);
    int result = list_and_deal(intake, &deal, absent, error);
    if (result == 0)
        result = fetch_everywhere(intake, &deal, script_env, error);
    for (size_t i = 0; i < job->plan.count; i++)
        intake->transfers[i].absent |= absent[i];
    split_free(&deal);
    return result;
}

static int announce_start(struct job *job, struct script_env *script_env, struct error *error)
{

    if (!job->fanout)
        return 0;
    AUTO_JSON struct json_object *order =
        leader_new_request(&job->plan, &job->journal, REQUEST_START);
    json_set_text(order, "role-url", script_env_get(script_env, ROLE_URL_VARIABLE));
    json_set_text(order, "role-token", script_env_get(script_env, ROLE_TOKEN_VARIABLE));
    leader_request_all(job, order);
    return leader_wait(job, error);
}

int stage_in(struct job *job, struct space *space, struct credential_broker *credentials,
             struct script_env *script_env)
{
    struct node_stage_in intake;
    struct error error;
    node_stage_in_init(&intake, job, space);
    double started = clock_monotonic();
    int result = job->fanout ? fetch_with_crew(&intake, script_env, &error)
                             : node_stage_in_run(&intake, NULL, script_env, &error);
    if (result == 0)
        result = credential_broker_begin(credentials, script_env, &error);
    if (result == 0)
        result = announce_start(job, script_env, &error);
    journal_set(&job->journal, FIELD_IN_MILLISECONDS,
                (uint64_t)((clock_monotonic() - started) * 1000));
    bool explained = result == 0 || error.kind == ERROR_CANCELLED;
    for (size_t i = 0; i < job->plan.count; i++) {
        const struct transfer *transfer = &intake.transfers[i];
        bool at_fault = transfer->failed && transfer->error.kind != ERROR_CANCELLED;
        if (at_fault || (transfer->mode == TRANSFER_MOVE && transfer->seconds > 0))
            log_transfer(job, transfer);
        explained |= at_fault;
    }
    if (!explained)
        message("%s", error.text);
    node_stage_in_free(&intake);
    return result;
}
