#include "job/state/job.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/path.h"
#include "engine/workers/log_writer.h"
#include "job/state/start_checks.h"
#include "rpc/fanout.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>

/* Without the plugin no epilog follows, and the time before SIGKILL is needed to keep the outputs.
 */
static void end_wait_on_sigterm(struct job *job)
{
    sigset_t pending;
    if (job->engine.outage_policy == OUTAGE_WAITS && !job->identity.has_plugin &&
        sigpending(&pending) == 0 && sigismember(&pending, SIGTERM))
        job->engine.outage_policy = OUTAGE_WAIT_IS_OVER;
}

static void note_progress(struct job *job, const struct tally *total)
{
    uint64_t bytes = total->bytes + total->bytes_in_flight;
    pthread_mutex_lock(&job->token.lock);
    job->token.audit.progress = (struct audit_progress){total->files, total->files_found, bytes,
                                                        MAX(total->bytes_found, bytes)};
    pthread_mutex_unlock(&job->token.lock);
}

static bool watch(void *context, const struct tally *total)
{
    struct job *job = context;
    if (total) {
        if (job->progress.label) {
            progress_show(&job->progress, total);
            if (total->files_found > 0)
                note_progress(job, total);
        }
        journal_flush(&job->journal);
        if (job->fanout)
            fanout_poll(job->fanout, 0);
    }
    end_wait_on_sigterm(job);
    return job->should_stop && job->should_stop(job->stop_context);
}

void job_init(struct job *job)
{
    *job = (struct job){.report = STAGE_REPORT_CLOSED, .token.lock = PTHREAD_MUTEX_INITIALIZER};
    journal_init(&job->journal);
    engine_init(&job->engine, &job->plan.settings, message);
    log_writer_start(&job->plan.settings);
    progress_start(&job->first_progress, NULL);
    job->engine.watch = watch;
    job->engine.watch_context = job;
}

void job_stop_when(struct job *job, bool (*should_stop)(void *context), void *context)
{
    job->should_stop = should_stop;
    job->stop_context = context;
}

void job_probe_file_systems(struct job *job)
{
    for (size_t i = 0; i < job->plan.count; i++)
        stall_ask_ahead(&job->plan.routes[i]);
}

struct error *job_find_hang(struct job *job, size_t rule)
{
    struct error *hang = memory_new(sizeof(*hang));
    if (stall_check_route(&job->engine, &job->plan.routes[rule], hang) < 0)
        return hang;
    if (u64_map_get(&job->unchecked_rules, rule + 1)) {
        error_set(hang, "its file system did not answer when it was checked for newer files");
        return hang;
    }
    free(hang);
    return NULL;
}

bool job_exclude_if_hung(struct job *job, size_t rule)
{
    AUTO_FREE struct error *hang = job_find_hang(job, rule);
    if (hang)
        u64_map_put(&job->unchecked_rules, rule + 1, true);
    return hang != NULL;
}

int job_check_file_systems(struct job *job, struct error *error)
{
    for (size_t i = 0; !job->hang_at_start && i < job->plan.count; i++)
        if ((job->hang_at_start = job_find_hang(job, i)))
            rule_blame(job->plan.routes[i].rule, job->hang_at_start);
    if (job->hang_at_start) {
        *error = *job->hang_at_start;
        return -1;
    }
    job_check_report(job);
    return 0;
}

void job_check_report(struct job *job)
{
    if (!job->plan.expanded.report || job->report_hangs)
        return;
    AUTO_FREE char *path = path_absolute(job->identity.work_dir, job->plan.expanded.report);
    struct error error;
    if (stall_check_path(&job->engine, path, &error) == 0 || error.kind == ERROR_CANCELLED)
        return;
    message("--stage-report is incomplete: %s", error.text);
    job->report_hangs = true;
    /* Closing the file would hang too, and a thread that was given up may hold the lock. */
    job->report = STAGE_REPORT_CLOSED;
    job->report.fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
}

void job_wait_for_stores(struct job *job)
{
    if ((job->role == ROLE_LEADER || job->role == ROLE_FOLLOWER) &&
        job->plan.settings.origin[SETTING_RETRIES] == ORIGIN_DEFAULT &&
        job->engine.outage_policy == OUTAGE_FAILS)
        job->engine.outage_policy = OUTAGE_WAITS;
}

/* progress_start() asks whether the log is a terminal, which waits for the log's file system. */
static void restart_progress(struct job *job, const char *label)
{
    const struct progress *first = &job->first_progress;
    double now = clock_monotonic();
    job->progress =
        (struct progress){label, first->on_terminal, now, now + first->next_line - first->started};
}

int job_run_transfers(struct job *job, const char *label, struct transfer *transfers, size_t count,
                      struct error *error)
{
    if (job->hang_at_start) {
        *error = *job->hang_at_start;
        return -1;
    }
    if (start_checks_check_node(&job->identity, transfers, count, error) < 0)
        return -1;
    restart_progress(job, job->role == ROLE_FOLLOWER ? NULL : label);
    int result = engine_run(&job->engine, transfers, count, error);
    progress_end(&job->progress);
    job_check_report(job);
    stage_report_flush(&job->report);
    journal_flush(&job->journal);
    return result;
}

void job_free(struct job *job)
{
    keyring_stop_refreshing(job->engine.stores.keyring);
    stage_report_close(&job->report);
    engine_free(&job->engine);
    journal_close(&job->journal);
    free(job->hang_at_start);
    strings_free(&job->token.audit.from);
    strings_free(&job->token.audit.to);
    free(job->token.sent);
    u64_map_free(&job->unchecked_rules);
    log_writer_stop();
    job_plan_free(&job->plan);
    job_identity_free(&job->identity);
}
