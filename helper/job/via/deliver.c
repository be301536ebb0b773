#include "job/via/deliver.h"

#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "engine/target_ops.h"
#include "job/stage_out/overwrite_check.h"
#include "job/state/spool_task.h"
#include "job/via/fetch.h"
#include "job/via/inputs.h"
#include "job/via/queue.h"
#include "job/via/remove.h"
#include "job/via/send.h"

#include <unistd.h>

struct delivery {
    struct waiting waiting;
    bool is_late;
    bool has_cleared_marker;
    struct transfer *transfers; /* for each rule */
};

static void tell(const struct waiting *waiting, const struct waiting_rule *rule,
                 const char *outcome)
{
    struct places places = job_places(&waiting->job.identity);
    AUTO_FREE char *description = route_describe(rule->route, &places);
    message("%s %s: %s", RULE_KIND_NAMES[rule->route->rule->kind], description, outcome);
}

static int conclude(struct delivery *delivery, size_t number, int result, const struct error *error)
{
    const struct waiting_rule *rule = &delivery->waiting.rules[number];
    AUTO_FREE char *outcome = result < 0 ? text_format("failed: %s", error->text)
                              : rule->route->rule->kind == RULE_DONE
                                  ? text_copy("written")
                                  : progress_summary(&delivery->transfers[number]);
    tell(&delivery->waiting, rule, outcome);
    return result;
}

static const struct waiting_rule *find_marker(const struct waiting *waiting)
{
    const struct route *marker = job_marker(&waiting->job.plan);
    return marker ? &waiting->rules[marker - waiting->job.plan.routes] : NULL;
}

static int clear_marker(struct delivery *delivery, struct error *error)
{
    struct waiting *waiting = &delivery->waiting;
    struct job *job = &waiting->job;
    const struct waiting_rule *marker = find_marker(waiting);
    if (!marker || delivery->has_cleared_marker)
        return 0;
    if (delivery->is_late && overwrite_check_marker(job, error) < 0)
        return -1;
    if (target_remove(&job->engine, marker->route, error) < 0)
        return error_prefix(error, "an old marker must go before any output is written");
    for (size_t i = 0; i < marker->removal_count; i++)
        waiting_note_delivered(waiting, marker->removals[i]);
    delivery->has_cleared_marker = true;
    return 0;
}

static int write_rule(struct delivery *delivery, size_t number, struct error *error)
{
    struct waiting *waiting = &delivery->waiting;
    const struct waiting_rule *rule = &waiting->rules[number];
    struct transfer *transfer = &delivery->transfers[number];
    _Atomic uint64_t removed = 0;
    int result =
        clear_marker(delivery, error) < 0 || spool_remove(waiting, rule, true, &removed, error) < 0
            ? -1
            : spool_send(waiting, rule, delivery->is_late, transfer, error);
    transfer->tally.removed = removed;
    return result;
}

static int end_rule(struct delivery *delivery, size_t number, struct error *error)
{
    struct waiting *waiting = &delivery->waiting;
    return conclude(delivery, number,
                    spool_remove(waiting, &waiting->rules[number], false,
                                 &delivery->transfers[number].tally.removed, error),
                    error);
}

static bool is_due(const struct waiting_rule *rule)
{
    return rule->route->rule->kind == RULE_OUT && waiting_rule_has_work(rule);
}

static bool is_always(const struct waiting_rule *rule)
{
    return rule_when(rule->route->rule) == WHEN_ALWAYS;
}

/*
 * As in a job's own stage-out, a rule that fails withholds the later ones that need success, and
 * all of them if it did not need success itself. The spool may hold the sum of many pushes, so
 * `always` rules remove only after the last of them, when `latest` names no checkpoint that goes.
 */
static int deliver_rules(struct delivery *delivery)
{
    const struct waiting *waiting = &delivery->waiting;
    size_t count = waiting->job.plan.count;
    size_t last_always = 0;
    for (size_t i = 0; i < count; i++)
        last_always = is_due(&waiting->rules[i]) && is_always(&waiting->rules[i]) ? i : last_always;
    bool has_failed = false;
    bool is_blocked = false;
    for (size_t i = 0; i < count; i++) {
        const struct waiting_rule *rule = &waiting->rules[i];
        bool needs_success = rule_when(rule->route->rule) == WHEN_SUCCESS;
        struct error error;
        if (!is_due(rule))
            continue;
        if (is_blocked || (has_failed && needs_success)) {
            tell(waiting, rule, "withheld, as an earlier rule failed");
            continue;
        }
        int result = write_rule(delivery, i, &error) < 0 ? conclude(delivery, i, -1, &error)
                     : is_always(rule)                   ? 0
                                                         : end_rule(delivery, i, &error);
        for (size_t n = 0; result == 0 && i == last_always && n <= i; n++)
            if (is_due(&waiting->rules[n]) && is_always(&waiting->rules[n]))
                result = end_rule(delivery, n, &error);
        has_failed |= result < 0;
        is_blocked = result < 0 && !needs_success;
    }
    return has_failed ? -1 : 0;
}

static int deliver_marker(struct delivery *delivery, bool has_failed)
{
    struct waiting *waiting = &delivery->waiting;
    const struct waiting_rule *marker = find_marker(waiting);
    if (!marker || !waiting_rule_has_work(marker))
        return 0;
    size_t number = (size_t)(marker - waiting->rules);
    bool is_written = marker->path || marker->saved.count > 0;
    struct error error;
    if (has_failed) {
        tell(waiting, marker, "withheld");
        return -1;
    }
    int result = is_written ? spool_send(waiting, marker, delivery->is_late,
                                         &delivery->transfers[number], &error)
                            : clear_marker(delivery, &error);
    return is_written || result < 0 ? conclude(delivery, number, result, &error) : 0;
}

static int deliver(const struct spool *spool, uint64_t task, bool is_recovery, const char *log)
{
    struct delivery delivery = {0};
    struct job *job = &delivery.waiting.job;
    struct error error;
    int result = waiting_load(&delivery.waiting, spool, task, &error);
    if (result < 0) {
        message("%s", error.text);
    } else {
        if (log)
            strings_add(&job->identity.logs, log);
        job->identity.umask = umask(0);
        umask(job->identity.umask);
        delivery.is_late = is_recovery;
        delivery.transfers = memory_new(job->plan.count * sizeof(*delivery.transfers));
        job_wait_for_stores(job);
        result = deliver_rules(&delivery);
        result |= deliver_marker(&delivery, result < 0);
        waiting_prune(&delivery.waiting);
    }
    free(delivery.transfers);
    waiting_free(&delivery.waiting);
    return result;
}

static void show_fetch_log(const char *directory)
{
    AUTO_FREE char *path = path_join(directory, FETCH_LOG);
    AUTO_BUFFER struct buffer log = {0};
    if (io_read_file(path, MIB, &log, &(struct error){0}) == 0)
        io_write(STDERR_FILENO, log.data, log.length);
}

/* How the job before this one has ended. */
static void tell_of_jobs(const struct spool *spool, uint64_t task, const struct spool_fetch *fetch,
                         const struct spool_result *result, const char *log)
{
    enum via_job job = fetch->state == FETCH_UNFINISHED ? VIA_FETCH : VIA_USER;
    if (fetch->state == FETCH_SKIPPED)
        return;
    AUTO_FREE char *id = spool_job_id(spool, job, task);
    AUTO_FREE char *state = result->succeeded ? text_copy("COMPLETED") : queue_state(id);
    AUTO_BUFFER struct buffer line = {0};
    buffer_add_format(&line, "job %s, which %s, is %s", id,
                      job == VIA_FETCH    ? "was to fetch the inputs"
                      : result->has_begun ? "ran the script"
                                          : "was to run the script",
                      FIRST_OF(state, "over"));
    if (result->exit_status)
        buffer_add_format(&line, ", with status %u", result->exit_status);
    if (log)
        buffer_add_format(&line, "; its log is %s", log);
    message("%s", line.data);
}

static void release_inputs(const struct spool *spool, uint64_t task, const char *directory)
{
    struct job job;
    job_init(&job);
    spool_note_done(spool, task);
    if (spool_init_job(spool, task, &job, &(struct error){0}) == 0)
        spool_inputs_release(spool, directory, &job);
    job_free(&job);
}

int deliver_run(const struct spool *spool, uint64_t task, bool is_recovery)
{
    AUTO_FREE char *directory = spool_task_path(spool, task);
    struct spool_fetch fetch = spool_task_read_fetch(directory);
    struct spool_result result = spool_task_read_result(directory);
    free(fetch.attempt_id);
    AUTO_FREE char *log = spool_task_read_log(directory);
    if (!is_recovery) {
        show_fetch_log(directory);
        tell_of_jobs(spool, task, &fetch, &result, log);
    }
    bool is_delivered = !result.has_begun || deliver(spool, task, is_recovery, log) == 0;
    release_inputs(spool, task, directory);
    if (!waiting_remove_if_done(spool, task)) {
        AUTO_FREE char *id = spool_job_id(spool, VIA_DELIVER, task);
        if (!is_delivered)
            message("not delivered: what is kept in %s", directory);
        if (spool_task_may_keep_due(&result))
            message("not delivered: what the script's job kept; its log says why");
        message("to finish, run: sstage recover %s; to give up, add --discard", id);
        message("once Slurm has forgotten the job: sstage recover %s", directory);
    }
    if (!result.has_begun && fetch.state != FETCH_SKIPPED)
        queue_cancel_idle_tasks(spool);
    if (is_recovery || fetch.state == FETCH_SKIPPED)
        return is_delivered && !result.keeps_due ? EXIT_SUCCESS : EXIT_STAGE_OUT;
    if (fetch.state != FETCH_DONE)
        return EXIT_STAGE_IN;
    return result.exit_status                 ? (int)result.exit_status
           : result.succeeded && is_delivered ? EXIT_SUCCESS
                                              : EXIT_STAGE_OUT;
}
