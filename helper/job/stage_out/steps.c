#include "job/stage_out/steps.h"

#include "common/path.h"
#include "fs/digest.h"
#include "job/changes/destination.h"
#include "job/nodes/leader.h"
#include "job/retention/retention.h"
#include "job/stage_out/delete.h"
#include "job/stage_out/resume_notes.h"
#include "job/state/mount_record.h"

#include <inttypes.h>
#include <string.h>

#define NANOSECONDS 1000000000

static void add_candidates(const struct job *job, struct buffer *records)
{
    for (size_t rule = 0; rule < job->tracking.changes->rule_count; rule++)
        for (size_t i = 0; i < job->tracking.changes->rules[rule].count; i++) {
            const struct change *change = &job->tracking.changes->rules[rule].files[i];
            AUTO_FREE char *source = change_source(&job->plan, rule, change);
            struct candidate candidate = {change->key,
                                          change->size,
                                          (uint32_t)(change->modified / NANOSECONDS),
                                          (uint32_t)text_hash(source, strlen(source), 0),
                                          .rule = (uint16_t)rule,
                                          .rank = change->rank};
            buffer_add(records, &candidate, sizeof(candidate));
        }
}

static struct change *change_of_candidate(const struct job *job, const struct candidate *candidate)
{
    return candidate->rule < job->tracking.changes->rule_count
               ? changes_look_up(&job->tracking.changes->rules[candidate->rule], candidate->key)
               : NULL;
}

struct comparison {
    const struct job *job;
    const struct buffer *candidates;
    struct buffer *records;
    pthread_mutex_t lock;
};

static int describe_content(void *context, size_t index, struct error *error)
{
    struct comparison *comparison = context;
    const struct job *job = comparison->job;
    struct candidate candidate;
    duplicates_next(comparison->candidates, &(size_t){index * sizeof(candidate)}, &candidate);
    const struct change *change = change_of_candidate(job, &candidate);
    if (!change)
        return 0;
    AUTO_FREE char *source = change_source(&job->plan, candidate.rule, change);
    AUTO_FREE char *content = change_content(&job->plan, candidate.rule, change);
    /* Two trees never make the same archive. */
    const char *text = change->is_archive ? job->identity.node : change->link_text;
    uint64_t digest = text ? text_hash(text, strlen(text), change->is_archive ? candidate.rule : 0)
                      : candidate.size > 0 ? digest_of(content, false, DIGEST_WHOLE)
                                           : 1;
    if (!digest)
        return error_system(error, "cannot read %s", source);
    pthread_mutex_lock(&comparison->lock);
    buffer_add_format(comparison->records, "%016" PRIx64 ",%04x %d,%" PRIu64 ",%" PRIx64 " %s",
                      candidate.key, candidate.rule, change->kind, change->size, digest,
                      path_below(job->identity.stage_dir, source));
    buffer_add_char(comparison->records, '\0');
    pthread_mutex_unlock(&comparison->lock);
    return 0;
}

/* Files in scratch are read on the threads for file systems, whatever the rules' targets are. */
static int compare(struct job *job, const struct buffer *candidates, struct buffer *records,
                   struct error *error)
{
    struct comparison comparison = {job, candidates, records, PTHREAD_MUTEX_INITIALIZER};
    struct route local = {&(struct rule){RULE_COPY}, .source.path = job->identity.stage_dir,
                          .target.path = job->identity.stage_dir};
    return engine_for_each(&job->engine, &local, candidates->length / sizeof(struct candidate),
                           describe_content, &comparison, error);
}

/* What another node sends in our place is this job's own, when we later find it there. */
static void yield(const struct step *step, const struct buffer *candidates)
{
    struct job *job = step->round.job;
    struct candidate candidate;
    for (size_t at = 0; duplicates_next(candidates, &at, &candidate);) {
        struct change *change =
            candidate.rule == step->rule ? change_of_candidate(job, &candidate) : NULL;
        if (!change || change->yields)
            continue;
        change->yields = true;
        if (job->identity.nodes.count > 1 && candidate.rank == RANK_WRITTEN) {
            journal_put(&job->journal, TABLE_KNOWN,
                        destination_version(candidate.key, candidate.size,
                                            (uint64_t)candidate.modified * NANOSECONDS),
                        true);
            if (step->round.script_runs)
                journal_put(&job->journal, TABLE_KNOWN, candidate.key, true);
        }
    }
    /* With no word from the other nodes, one of them may have changed an input. */
    const struct rule_changes *changes = &job->tracking.changes->rules[step->rule];
    for (size_t i = 0; (step->lacks_nodes || job->role == ROLE_ALONE) && i < changes->count; i++)
        changes->files[i].yields |=
            changes->files[i].rank >= RANK_TOUCHED || changes->files[i].rank == RANK_REWRITTEN;
}

static int decide(const struct step *step, struct step_result *result, struct error *error)
{
    struct job *job = step->round.job;
    const struct rule_changes *changes = &job->tracking.changes->rules[step->rule];
    result->is_tree = changes->is_tree;
    result->has_files = !changes->is_empty && !changes->is_absent;
    /* An archive that was pushed stands for its files. */
    result->has_removals = job->tracking.baselines->rule_has_any[step->rule] &&
                           journal_field(&job->journal, FIELD_VERDICT) != VERDICT_FAILURE;
    for (size_t i = 0; i < changes->count; i++)
        result->has_removals |= changes->files[i].removal != 0;
    result->has_undeclared = !result->has_files && !step->round.script_runs &&
                             journal_field(&job->journal, FIELD_VERDICT) == VERDICT_SUCCESS &&
                             retention_has_undeclared(job);
    /* A temporary file would keep a directory that must go. A snapshot may still want its own. */
    const struct route *route = &job->plan.routes[step->rule];
    if (route->target.scheme == SCHEME_FILE &&
        (!step->round.snapshot || resume_notes_go_ahead(route->rule)))
        resume_notes_discard_stale(job, step->rule, job->engine.watch, job->engine.watch_context);
    if (journal_field(&job->journal, FIELD_UNSYNCED)) {
        journal_set(&job->journal, FIELD_UNDELIVERABLE, true);
        return error_set(error, "the node went down before the outputs were safely on its disk, so "
                                "they may be incomplete; copy them with --to=DEST, and check them");
    }
    return decision_make(&step->round, step->rule, &result->decision, error);
}

static int take_step(const struct step *step, const struct buffer *given, struct buffer *records,
                     struct step_result *result, struct error *error)
{
    struct job *job = step->round.job;
    if (!step->round.script_runs)
        job_wait_for_stores(job);
    if (changes_find(&step->round, error) < 0)
        return -1;
    if (step->kind == REQUEST_LIST_OUTPUTS) {
        add_candidates(job, records);
        return 0;
    }
    if (step->kind == REQUEST_COMPARE)
        return compare(job, given, records, error);
    if (stall_check_route(&job->engine, &job->plan.routes[step->rule], error) < 0)
        return -1;
    yield(step, given);
    if (step->kind == REQUEST_CHECK_OVERWRITES)
        return decision_check_overwrites(&step->round, step->rule, error);
    if (step->kind == REQUEST_DECIDE || !job->tracking.changes->rules[step->rule].is_decided) {
        if (decide(step, result, error) < 0)
            return -1;
    }
    if (step->kind == REQUEST_SEND) {
        job_check_report(job);
        send_rule_here(&step->round, step->rule, step->restraint, &result->transfer);
    } else if (step->kind != REQUEST_DECIDE) {
        return delete_removed(job, step->rule, step->kind == REQUEST_REMOVE_FIRST, &result->removed,
                              error);
    }
    return 0;
}

/* An absent source is no failure of one node's: another may have it. */
static void take_step_here(const struct step *step, const struct buffer *given,
                           struct buffer *records, struct step_result *result)
{
    struct error error;
    struct job *job = step->round.job;
    *result = (struct step_result){.transfer.route = &job->plan.routes[step->rule]};
    if (step->kind == REQUEST_LIST_OUTPUTS) {
        mount_record_follow(&job->identity);
        mount_record_apply(&job->identity, job->plan.routes, job->plan.count);
    }
    bool stops_ahead = step->kind != REQUEST_LIST_OUTPUTS && step->kind != REQUEST_COMPARE &&
                       resume_notes_go_ahead(result->transfer.route->rule);
    if (stops_ahead) {
        job->tracking.ahead_must_yield = true;
        pthread_mutex_lock(&job->tracking.ahead_lock);
        job->tracking.ahead_must_yield = false;
    }
    int outcome = take_step(step, given, records, result, &error);
    if (stops_ahead)
        pthread_mutex_unlock(&job->tracking.ahead_lock);
    if (outcome < 0)
        leader_fail_transfer(&result->transfer, &error);
    else if (result->transfer.absent)
        result->transfer.failed = false;
}

static void describe_files(struct json_object *json, const char *key,
                           const struct named_files *files)
{
    struct json_object *part = json_object_new_object();
    json_set_number(part, "count", files->count);
    json_set_strings(part, "names", &files->names);
    json_object_object_add(json, key, part);
}

static void merge_files(struct json_object *json, const char *key, struct named_files *files)
{
    struct json_object *part = json_member(json, key, json_type_object);
    AUTO_STRINGS struct strings names = {0};
    json_strings(part, "names", &names);
    uint64_t total = files->count + json_number(part, "count");
    for (size_t i = 0; i < names.count; i++)
        named_files_add(files, names.items[i]);
    files->count = total;
}

static void describe_result(const struct journal *journal, const struct step_result *result,
                            struct json_object *json)
{
    json_object_object_add(json, "outcome", leader_describe_transfer(&result->transfer));
    describe_files(json, "undecided", &result->decision.undecided);
    describe_files(json, "left", &result->decision.left);
    describe_files(json, "torn", &result->decision.torn);
    json_set_flag(json, "in-the-way", result->decision.are_in_the_way);
    json_set_number(json, "removals", result->decision.removals);
    json_set_number(json, "early-removals", result->decision.early_removals);
    json_set_number(json, "removed", result->removed);
    json_set_flag(json, "has-files", result->has_files);
    json_set_flag(json, "has-removals", result->has_removals);
    json_set_flag(json, "has-undeclared", result->has_undeclared);
    json_set_flag(json, "is-tree", result->is_tree);
    json_set_flag(json, "undeliverable", journal_field(journal, FIELD_UNDELIVERABLE));
}

static void merge_result(struct journal *journal, const char *node, struct json_object *json,
                         struct step_result *result)
{
    leader_merge_transfer(&result->transfer, node, json_member(json, "outcome", json_type_object));
    merge_files(json, "undecided", &result->decision.undecided);
    merge_files(json, "left", &result->decision.left);
    merge_files(json, "torn", &result->decision.torn);
    result->decision.are_in_the_way |= json_flag(json, "in-the-way");
    result->decision.removals += json_number(json, "removals");
    result->decision.early_removals += json_number(json, "early-removals");
    result->removed += json_number(json, "removed");
    result->has_files |= json_flag(json, "has-files");
    result->has_removals |= json_flag(json, "has-removals");
    result->has_undeclared |= json_flag(json, "has-undeclared");
    result->is_tree |= json_flag(json, "is-tree");
    if (json_flag(json, "undeliverable"))
        journal_set(journal, FIELD_UNDELIVERABLE, true);
}

int steps_handle(struct job *job, const struct frame *request, struct frame *reply,
                 struct error *error)
{
    struct json_object *head = request->head;

    AUTO_FREE bool *due = memory_new(job->plan.count);
    struct step step = {request_kind_of(head),
                        {job, json_number(head, "round"), due, json_flag(head, "script-runs"),
                         json_flag(head, "lists-all"), json_number(head, "snapshot"),
                         json_flag(head, "periodic"), json_flag(head, REQUEST_IN_BACKGROUND)},
                        json_number(head, "rule"),
                        (enum restraint)json_number(head, "restraint"),
                        json_flag(head, "lacks-nodes")};
    if (!request_get_flags(head, "due", due, job->plan.count) || step.rule >= job->plan.count)
        return request_refuse(head, error);

    struct step_result result;
    take_step_here(&step, &request->body, &reply->body, &result);
    describe_result(&job->journal, &result, reply->head);
    decision_free(&result.decision);
    return 0;
}

static void request_of_followers(const struct step *step, const struct buffer *given)
{
    struct job *job = step->round.job;
    AUTO_JSON struct json_object *request =
        leader_new_request(&job->plan, &job->journal, step->kind);
    request_set_flags(request, "due", step->round.due, job->plan.count);
    json_set_number(request, "snapshot", step->round.snapshot);
    json_set_flag(request, "periodic", step->round.is_periodic);
    json_set_flag(request, REQUEST_IN_BACKGROUND, step->round.is_background);
    json_set_number(request, "round", step->round.number);
    json_set_flag(request, "script-runs", step->round.script_runs);
    json_set_flag(request, "lists-all", step->round.lists_all);
    json_set_number(request, "rule", step->rule);
    json_set_number(request, "restraint", step->restraint);
    json_set_flag(request, "lacks-nodes", step->lacks_nodes);
    for (size_t i = 0; i < job->fanout->count; i++) {
        struct buffer own = {0};
        struct candidate candidate;
        for (size_t at = 0; duplicates_next(&given[i + 1], &at, &candidate);)
            if (step->kind == REQUEST_COMPARE || candidate.rule == step->rule)
                buffer_add(&own, &candidate, sizeof(candidate));
        fanout_request(job->fanout, i, request, NULL, &own);
    }
}

void steps_run(const struct step *step, const struct buffer *given, struct buffer *replies,
               struct step_result *result)
{
    struct job *job = step->round.job;
    if (job->fanout)
        request_of_followers(step, given);
    take_step_here(step, &given[0], replies, result);
    if (!job->fanout)
        return;

    struct error error;
    if (result->transfer.failed)
        error_prefix(&result->transfer.error, "%s", job->identity.node);
    if (leader_wait(job, &error) < 0)
        leader_fail_transfer(&result->transfer, &error);
    for (size_t i = 0; i < job->fanout->count; i++) {
        struct frame *reply = &job->fanout->followers[i].reply;
        merge_result(&job->journal, job->fanout->followers[i].node, reply->head, result);
        if (replies) {
            replies[i + 1] = reply->body;
            reply->body = (struct buffer){0};
        }
    }
}
