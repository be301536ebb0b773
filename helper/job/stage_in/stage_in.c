#include "job/stage_in/stage_in.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/plugin_protocol.h"
#include "fs/digest.h"
#include "fs/log_file.h"
#include "job/nodes/leader.h"
#include "job/stage_in/inputs.h"
#include "job/stage_in/sharing_leader.h"
#include "job/state/log.h"

#include <stdlib.h>

/* Its holes would travel as zeros. A file system's compression seldom saves this much. */
#define MOSTLY_HOLES 8
/* A file that was written this recently may still be growing. Only so many are read for that. */
#define RECENT_SECONDS 600
#define MOST_SAMPLES 128

struct listing {
    const struct inputs *inputs;
    pthread_mutex_t lock;
    struct buffer records;
    size_t rule;
    atomic_uint samples;
};

/* Stops everyone as soon as one node has failed. */
struct stop_check {
    struct job *job;
    bool (*should_stop)(void *context);
    void *context;
};

static uint64_t take_sample(struct listing *listing, const struct entry *entry)
{
    bool may_grow = entry->status.st_ino && entry->kind == ENTRY_FILE &&
                    (log_file_has_name_of_one(entry->source) ||
                     (clock_wall() < clock_seconds(entry->status.st_mtim) + RECENT_SECONDS &&
                      listing->samples++ < MOST_SAMPLES));
    return may_grow ? digest_of_ends(entry->source, entry->size) : 0;
}

static enum admission note_entry(struct transfer *transfer, const struct entry *entry,
                                 struct error *error)
{
    (void)error;
    struct listing *listing = transfer->context;
    if (inputs_is_log(listing->inputs, entry))
        return ADMIT_SKIP;
    bool is_sparse = entry->status.st_ino && entry->size > PIECE_SIZE &&
                     (uint64_t)entry->status.st_blocks * S_BLKSIZE < entry->size / MOSTLY_HOLES;
    uint64_t sample = take_sample(listing, entry);
    pthread_mutex_lock(&listing->lock);
    manifest_add(&listing->records,
                 &(struct manifest_entry){entry->kind, entry->in_parts, entry->size, entry->version,
                                          entry->name, entry->in_one_stream,
                                          entry->size_is_unknown || is_sparse, sample,
                                          entry->uploaded});
    pthread_mutex_unlock(&listing->lock);
    return ADMIT_SKIP;
}

/* An input that %N makes differ from node to node is listed by each. */
static bool is_listed_once(const struct job_plan *plan, size_t rule)
{
    return plan->expanded.rules[rule].kind == RULE_IN &&
           !rule_option(&plan->expanded.rules[rule], OPTION_MOUNT) &&
           !job_source_depends_on_node(plan, rule);
}

static bool has_input_for_all(const struct job_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        if (is_listed_once(plan, i) && !rule_option(&plan->expanded.rules[i], OPTION_SPLIT))
            return true;
    return false;
}

static int list_and_partition(struct inputs *inputs, struct partition *partition, bool *absent,
                              struct error *error)
{
    static const struct transfer_hooks HOOKS = {.admit = note_entry};
    struct job *job = inputs->job;
    AUTO_FREE struct listing *listings = memory_new(job->plan.count * sizeof(*listings));
    AUTO_FREE struct transfer *transfers = memory_new(job->plan.count * sizeof(*transfers));
    size_t count = 0;
    for (size_t i = 0; i < job->plan.count; i++) {
        if (!is_listed_once(&job->plan, i))
            continue;
        listings[count] = (struct listing){inputs, PTHREAD_MUTEX_INITIALIZER, .rule = i};
        transfers[count] = (struct transfer){&job->plan.routes[i], TRANSFER_LIST, &HOOKS,
                                             &listings[count], .scratch = job->identity.stage_dir};
        count++;
    }
    int result = job_run_transfers(job, NULL, transfers, count, error);
    for (size_t i = 0; i < count; i++) {
        size_t rule = listings[i].rule;
        if (transfers[i].failed)
            leader_fail_transfer(&inputs->transfers[rule], &transfers[i].error);
        else if (rule_option(&job->plan.expanded.rules[rule], OPTION_SPLIT))
            partition_divide(partition, rule, &listings[i].records,
                             job->identity.leads_from_outside);
        else
            partition_give_to_all(partition, rule, &listings[i].records);
        absent[rule] = transfers[i].absent;
        buffer_free(&listings[i].records);
    }
    return result;
}

static bool any_node_failed(void *context)
{
    const struct stop_check *stop_check = context;
    const struct fanout *fanout = stop_check->job->fanout;
    for (size_t i = 0; i < fanout->count; i++)
        if (fanout_failure(&fanout->followers[i]))
            return true;
    return stop_check->should_stop(stop_check->context);
}

/* `own` is this node's error, if it failed. Finds none if any node has another fault. */
static void find_full_nodes(const struct job *job, const struct error *own, struct strings *nodes)
{
    bool has_other_fault = own && own->kind != ERROR_NO_SPACE && own->kind != ERROR_CANCELLED;
    if (own && own->kind == ERROR_NO_SPACE)
        strings_add(nodes, job->identity.node);
    for (size_t i = 0; job->fanout && i < job->fanout->count; i++) {
        const struct fanout_node *follower = &job->fanout->followers[i];
        uint64_t kind = json_number(follower->reply.head, "error-kind");
        if (fanout_failure(follower) && kind == ERROR_NO_SPACE)
            strings_add(nodes, follower->node);
        else if (fanout_failure(follower) && kind != ERROR_CANCELLED)
            has_other_fault = true;
    }
    if (has_other_fault)
        strings_free(nodes);
}

static int fetch_here(struct inputs *inputs, struct script_env *script_env,
                      struct strings *full_nodes, struct error *error)
{
    int result = inputs_fetch(inputs, NULL, script_env, error);
    find_full_nodes(inputs->job, result < 0 ? error : NULL, full_nodes);
    return result;
}

static int fetch_everywhere(struct inputs *inputs, struct partition *partition,
                            struct sharing_leader *sharing, struct script_env *script_env,
                            struct strings *full_nodes, struct error *error)
{
    struct job *job = inputs->job;
    struct fanout *fanout = job->fanout;
    sharing_leader_plan(sharing, partition, space_broker_cache(inputs->space));
    sharing_leader_request(sharing, REQUEST_STAGE_IN, partition);
    AUTO_JSON struct json_object *part = inputs->sharing_part = sharing_leader_describe(sharing, 0);
    inputs->sharing = &sharing->own;
    AUTO_FREE struct manifest *manifests = memory_new(job->plan.count * sizeof(*manifests));
    partition_read(part ? &sharing->own.manifests : &partition->shared, manifests, job->plan.count);
    partition_read(&partition->own[0], manifests, job->plan.count);

    struct stop_check stop_check = {job, job->should_stop, job->stop_context};
    job_stop_when(job, any_node_failed, &stop_check);
    int result = inputs_fetch(inputs, manifests, script_env, error);
    if (result < 0)
        fanout_cancel(fanout);
    struct error elsewhere;
    bool failed_elsewhere = leader_wait(job, &elsewhere) < 0;
    find_full_nodes(job, result < 0 ? error : NULL, full_nodes);
    if (failed_elsewhere && (result == 0 || error->kind == ERROR_CANCELLED)) {
        *error = elsewhere;
        result = -1;
    }
    job_stop_when(job, stop_check.should_stop, stop_check.context);
    for (size_t rule = 0; rule < job->plan.count; rule++)
        leader_merge_transfers(job, &inputs->transfers[rule], rule);
    sharing_leader_conclude(sharing, result < 0);
    return result;
}

static int fetch_with_followers(struct inputs *inputs, struct script_env *script_env,
                                struct strings *full_nodes, struct error *error)
{
    struct job *job = inputs->job;
    struct partition partition;
    partition_init(&partition, job->identity.nodes.count);
    AUTO_FREE bool *absent = memory_new(job->plan.count);
    struct sharing_leader sharing;
    sharing_leader_start(&sharing, job, has_input_for_all(&job->plan));
    int result = list_and_partition(inputs, &partition, absent, error);
    if (result < 0)
        fanout_cancel(job->fanout);
    sharing_leader_collect_ports(&sharing);
    if (result == 0)
        result = fetch_everywhere(inputs, &partition, &sharing, script_env, full_nodes, error);
    sharing_leader_free(&sharing);
    for (size_t i = 0; i < job->plan.count; i++)
        inputs->transfers[i].absent |= absent[i];
    partition_free(&partition);
    return result;
}

static int announce_start(struct job *job, struct script_env *script_env, struct error *error)
{
    if (!job->fanout)
        return 0;
    AUTO_JSON struct json_object *request =
        leader_new_request(&job->plan, &job->journal, REQUEST_START);
    json_set_text(request, "role-url", script_env_get(script_env, ROLE_URL_VARIABLE));
    json_set_text(request, "role-token", script_env_get(script_env, ROLE_TOKEN_VARIABLE));
    leader_request_all(job, request);
    return leader_wait(job, error);
}

int stage_in(struct job *job, struct space_broker *space, struct mounts *mounts,
             struct credential_broker *credentials, struct script_env *script_env,
             struct strings *full_nodes)
{
    struct inputs inputs;
    struct error error;
    inputs_init(&inputs, job, space, mounts);
    double started = clock_monotonic();
    int result = job->fanout ? fetch_with_followers(&inputs, script_env, full_nodes, &error)
                             : fetch_here(&inputs, script_env, full_nodes, &error);
    if (result == 0)
        result = credential_broker_begin(credentials, script_env, &error);
    if (result == 0)
        result = announce_start(job, script_env, &error);
    journal_set(&job->journal, FIELD_IN_MILLISECONDS,
                (uint64_t)((clock_monotonic() - started) * 1000));
    bool explained = result == 0 || error.kind == ERROR_CANCELLED;
    for (size_t i = 0; i < job->plan.count; i++) {
        const struct transfer *transfer = &inputs.transfers[i];
        bool at_fault = transfer->failed && transfer->error.kind != ERROR_CANCELLED;
        if (at_fault || (transfer->mode == TRANSFER_MOVE && transfer->seconds > 0))
            log_transfer(job, transfer);
        else if (result == 0 && rule_option(transfer->route->rule, OPTION_MOUNT))
            log_rule(job, transfer->route, transfer->absent ? "absent, passed over" : "mounted");
        explained |= at_fault;
    }
    if (!explained)
        message("%s", error.text);
    inputs_free(&inputs);
    return result;
}
