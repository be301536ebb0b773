#include "job/delivery.h"

#include "common/clock.h"
#include "job/marker.h"
#include "job/output.h"
#include "job/report.h"
#include "job/stamp.h"

static bool is_due(const struct rule *rule, bool failing)
{
    enum when when = rule_when(rule);
    return rule->kind == RULE_OUT && (when == WHEN_ALWAYS || (when == WHEN_FAILURE) == failing);
}

static bool script_failed(const struct job *job)
{
    return job->journal.facts[FACT_VERDICT] != VERDICT_SUCCESS;
}

static bool has_landed(struct job *job, size_t rule)
{
    return journal_get(&job->journal, TABLE_RULES, rule);
}

bool delivery_is_pending(struct job *job, size_t rule)
{
    return is_due(&job->plan.rules[rule], script_failed(job)) && !has_landed(job, rule);
}

size_t delivery_first_pending(struct job *job)
{
    size_t rule = 0;
    while (rule < job->route_count && !delivery_is_pending(job, rule))
        rule++;
    return rule;
}

static void find_due(struct job *job, bool failing, bool *due)
{
    for (size_t i = 0; i < job->route_count; i++)
        due[i] = is_due(&job->plan.rules[i], failing) || has_landed(job, i);
}

static int send_rule(const struct output *output, bool *absent, struct error *error)
{
    struct job *job = output->job;
    double started = clock_monotonic();
    int result = marker_clear(job, error);
    if (result == 0) {
        result = output_run(output, absent, error);
    } else {
        AUTO_FREE char *outcome = text_format("failed: %s", error->text);
        report_rule(job, &job->routes[output->rule], outcome);
    }
    journal_set(&job->journal, FACT_LAST_WRITE, stamp_now());
    journal_add(&job->journal, FACT_OUT_MILLISECONDS,
                (uint64_t)((clock_monotonic() - started) * 1000));
    return result;
}

int delivery_finish(struct job *job)
{
    bool failing = script_failed(job);
    bool blocked = false;
    int result = 0;
    AUTO_FREE bool *due = memory_new(job->route_count);
    find_due(job, failing, due);
    for (size_t i = 0; i < job->route_count; i++) {
        const struct rule *rule = &job->plan.rules[i];
        if (rule->kind != RULE_OUT || has_landed(job, i) || (!due[i] && !failing))
            continue;
        if (blocked || !due[i]) {
            report_rule(job, &job->routes[i],
                        result < 0 ? "withheld, as an earlier rule failed"
                                   : "withheld, as the job failed");
            continue;
        }
        struct output output = {job, i, due, .may_be_absent = failing};
        struct error error;
        bool absent = false;
        if (send_rule(&output, &absent, &error) == 0) {
            bool lacking = absent && !rule_option(rule, OPTION_OPTIONAL);
            if (lacking && script_failed(job))
                journal_set(&job->journal, FACT_OUTPUT_EXCUSED, true);
            /* If recovery makes the job a success after all, this output is required again. */
            if (!lacking || script_failed(job))
                journal_put(&job->journal, TABLE_RULES, i, true);
            continue;
        }
        if (absent)
            journal_set(&job->journal, FACT_OUTPUT_MISSING, true);
        result = -1;
        blocked = rule_when(rule) != WHEN_SUCCESS || error.kind == ERROR_CANCELLED;
        failing = true;
        find_due(job, failing, due);
    }
    if (failing && job_marker(job))
        report_rule(job, job_marker(job), "withheld");
    else if (!failing)
        result = marker_write(job);
    if (result == 0)
        journal_set(&job->journal, FACT_COMPLETE, true);
    return result;
}

int delivery_go_on_alone(struct job *job)
{
    AUTO_FREE bool *due = memory_new(job->route_count);
    find_due(job, script_failed(job), due);
    struct output output = {job, delivery_first_pending(job), due, .may_be_absent = true};
    struct error error;
    bool absent;
    if (output.rule < job->route_count)
        return send_rule(&output, &absent, &error);
    return job_is_leader(job) ? delivery_finish(job) : 0;
}

int delivery_push(struct job *job, const bool *chosen, bool may_be_absent, struct error *error)
{
    struct output output = {job, 0, chosen, may_be_absent, .script_runs = true};
    bool absent;
    for (; output.rule < job->route_count; output.rule++)
        if (chosen[output.rule] && send_rule(&output, &absent, error) < 0)
            return -1;
    return 0;
}
