#include "job/stage_out/sequence.h"

#include "common/clock.h"
#include "common/message.h"
#include "job/stage_out/marker.h"
#include "job/stage_out/one_rule.h"
#include "job/state/due.h"
#include "job/state/log.h"

static bool script_failed(const struct journal *journal)
{
    return journal_field(journal, FIELD_VERDICT) != VERDICT_SUCCESS;
}

static bool has_landed(struct journal *journal, size_t rule)
{
    return journal_get(journal, TABLE_RULES, rule);
}

static void find_due(const struct job_plan *plan, struct journal *journal, bool failing, bool *due)
{
    for (size_t i = 0; i < plan->count; i++)
        due[i] = due_by_when(&plan->expanded.rules[i], failing) || has_landed(journal, i);
}

/*
 * A round may pass over several of the script's saves if it has a snapshot, or follows periodic
 * pushes. It then removes last, when `latest` at the destination names no checkpoint that goes.
 */
static bool removes_last(const struct round *round, size_t rule)
{
    const struct job *job = round->job;
    const struct rule *rules = job->plan.expanded.rules;
    bool is_followed = false;
    for (size_t i = rule + 1; i < job->plan.count; i++)
        is_followed |= round->due[i] && rule_when(&rules[i]) == WHEN_ALWAYS;
    return round->snapshot ||
           (is_followed && job->role != ROLE_ALONE && rule_when(&rules[rule]) == WHEN_ALWAYS &&
            rule_option(&rules[rule], OPTION_EVERY) &&
            rule_deletion(&rules[rule]) >= DELETE_REMOVED);
}

/* The outputs are worked out when the first rule needs them. */
static int send_rule(struct output_set *outputs, const struct round *round,
                     struct rule_delivery *delivery, struct error *error)
{
    struct job *job = round->job;
    double started = clock_monotonic();
    if (!outputs->round.job)
        output_set_find(outputs, round);
    /* Logs and checkpoints for a healthy place do not wait for a marker's file system. */
    bool needs_success = rule_when(&job->plan.expanded.rules[delivery->rule]) == WHEN_SUCCESS;
    int result = !needs_success && marker_may_wait(job) ? 0 : marker_clear(job, error);
    if (result == 0) {
        result = rule_delivery_send(outputs, delivery, error);
        bool is_whole = result == 0 && !delivery->is_absent && !delivery->sends_only_logs;
        bool waits = (is_whole || round->snapshot) && removes_last(round, delivery->rule);
        if (!waits && rule_delivery_end(delivery, true, error) < 0)
            result = -1;
    } else if (!delivery->is_quiet) {
        AUTO_FREE char *outcome = text_format("failed: %s", error->text);
        log_rule(job, &job->plan.routes[delivery->rule], outcome);
    }
    /* That field is the time for which the job has waited. */
    if (!round->is_background)
        journal_add(&job->journal, FIELD_OUT_MILLISECONDS,
                    (uint64_t)((clock_monotonic() - started) * 1000));
    return result;
}

/* Another job may have finished at the same place meanwhile, and its marker would cover our files.
 */
static void clear_marker_again(struct job *job, uint64_t files_before)
{
    struct error error;
    if (journal_field(&job->journal, FIELD_OUT_FILES) == files_before)
        return;
    journal_set(&job->journal, FIELD_MARKER_CLEARED, false);
    if (marker_clear(job, &error) < 0)
        message("%s", error.text);
}

/* Ends the rules that waited to remove. Unless they may, they stay pending. */
static int end_waiting(struct job *job, struct rule_delivery *deliveries, bool may_remove)
{
    struct error error;
    int result = 0;
    for (size_t i = 0; i < job->plan.count; i++) {
        if (!deliveries[i].run)
            continue;
        if (rule_delivery_end(&deliveries[i], may_remove, &error) < 0)
            result = -1;
        else if (may_remove)
            journal_put(&job->journal, TABLE_RULES, i, true);
    }
    return result;
}

int sequence_finish(struct job *job)
{
    AUTO_FREE struct rule_delivery *deliveries = memory_new(job->plan.count * sizeof(*deliveries));
    bool failing = script_failed(&job->journal);
    bool blocked = false;
    bool has_torn_files = false;
    uint64_t files_before = journal_field(&job->journal, FIELD_OUT_FILES);
    struct output_set outputs = {0};
    int result = 0;
    AUTO_FREE bool *due = memory_new(job->plan.count);
    job_wait_for_stores(job);
    find_due(&job->plan, &job->journal, failing, due);
    for (size_t i = 0; i < job->plan.count; i++) {
        const struct rule *rule = &job->plan.expanded.rules[i];
        if (rule->kind != RULE_OUT || has_landed(&job->journal, i) || (!due[i] && !failing))
            continue;
        if (blocked || !due[i]) {
            log_rule(job, &job->plan.routes[i],
                     result < 0 ? "withheld, as an earlier rule failed"
                                : "withheld, as the job failed");
            continue;
        }
        struct rule_delivery *delivery = &deliveries[i];
        *delivery = (struct rule_delivery){i, failing, has_torn_files};
        struct error error;
        bool sent = send_rule(&outputs, &(struct round){job, .due = due}, delivery, &error) == 0;
        if (delivery->run)
            continue;
        bool absent = delivery->is_absent;
        has_torn_files |= delivery->has_torn_files;
        if (sent && has_torn_files) {
            log_rule(job, &job->plan.routes[i], "withheld but for logs, as an earlier rule failed");
            continue;
        }
        if (sent) {
            bool lacking = absent && !rule_option(rule, OPTION_OPTIONAL);
            if (lacking && script_failed(&job->journal))
                journal_set(&job->journal, FIELD_OUTPUT_EXCUSED, true);
            /* If recovery makes the job a success after all, this output is required again. */
            if (!lacking || script_failed(&job->journal))
                journal_put(&job->journal, TABLE_RULES, i, true);
            continue;
        }
        if (absent)
            journal_set(&job->journal, FIELD_OUTPUT_MISSING, true);
        result = -1;
        blocked = (rule_when(rule) != WHEN_SUCCESS && !delivery->has_torn_files) ||
                  error.kind == ERROR_CANCELLED;
        end_waiting(job, deliveries, false);
        if (!failing)
            output_set_free(&outputs);
        failing = true;
        find_due(&job->plan, &job->journal, failing, due);
    }
    if (end_waiting(job, deliveries, true) < 0) {
        result = -1;
        failing = true;
    }
    output_set_free(&outputs);
    if (failing)
        clear_marker_again(job, files_before);
    if (failing && job_marker(&job->plan))
        log_rule(job, job_marker(&job->plan), "withheld");
    else if (!failing)
        result = marker_write(job);
    if (result == 0)
        journal_set(&job->journal, FIELD_COMPLETE, true);
    return result;
}

int sequence_go_on_alone(struct job *job)
{
    AUTO_FREE bool *due = memory_new(job->plan.count);
    find_due(&job->plan, &job->journal, script_failed(&job->journal), due);
    struct rule_delivery delivery = {due_first_pending(&job->plan, &job->journal),
                                     .may_be_absent = true};
    if (delivery.rule == job->plan.count)
        return job_is_leader_node(&job->identity) ? sequence_finish(job) : 0;
    struct output_set outputs = {0};
    struct error error;
    int result = send_rule(&outputs, &(struct round){job, .due = due}, &delivery, &error);
    output_set_free(&outputs);
    return result;
}

int sequence_push(struct job *job, const struct push *push, struct error *error)
{
    struct output_set outputs = {0};
    struct round round = {job,
                          .due = push->chosen,
                          .script_runs = true,
                          .snapshot = push->snapshot,
                          .is_periodic = push->is_periodic,
                          .is_background = push->is_background};
    uint64_t files_before = journal_field(&job->journal, FIELD_OUT_FILES);
    AUTO_FREE struct rule_delivery *deliveries = memory_new(job->plan.count * sizeof(*deliveries));
    int result = 0;
    for (size_t i = 0; result == 0 && i < job->plan.count; i++) {
        deliveries[i] = (struct rule_delivery){i, push->may_be_absent, i > push->first_held,
                                               i == push->first_held, push->is_quiet};
        if (push->chosen[i] && (result = send_rule(&outputs, &round, &deliveries[i], error)) < 0 &&
            push->is_quiet)
            rule_blame(&job->plan.expanded.rules[i], error);
    }
    bool is_whole = push->first_held == job->plan.count;
    for (size_t i = 0; i < job->plan.count; i++)
        if (deliveries[i].run &&
            rule_delivery_end(&deliveries[i], result == 0 && is_whole, error) < 0)
            result = -1;
    output_set_free(&outputs);
    clear_marker_again(job, files_before);
    /* Whatever is sent next begins by looking again. */
    journal_set(&job->journal, FIELD_MARKER_CLEARED, false);
    return result;
}
