#include "job/state/job.h"

#include "common/message.h"
#include "job/state/start_checks.h"
#include "rpc/fanout.h"

static bool watch(void *context, const struct tally *total)
{
    struct job *job = context;
    if (total) {
        if (job->progress.label)
            progress_show(&job->progress, total);
        journal_flush(&job->journal);
        if (job->fanout)
            fanout_poll(job->fanout, 0);
    }
    return job->should_stop && job->should_stop(job->stop_context);
}

void job_init(struct job *job)
{
    *job = (struct job){.report = STAGE_REPORT_CLOSED};
    journal_init(&job->journal);
    engine_init(&job->engine, &job->plan.settings, message);
    job->engine.watch = watch;
    job->engine.watch_context = job;
}

void job_stop_when(struct job *job, bool (*should_stop)(void *context), void *context)
{
    job->should_stop = should_stop;
    job->stop_context = context;
}

int job_run_transfers(struct job *job, const char *label, struct transfer *transfers, size_t count,
                      struct error *error)
{
    if (start_checks_check_node(&job->identity, transfers, count, error) < 0)
        return -1;
    progress_start(&job->progress, job->role == ROLE_FOLLOWER ? NULL : label);
    int result = engine_run(&job->engine, transfers, count, error);
    progress_end(&job->progress);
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
    job_plan_free(&job->plan);
    job_identity_free(&job->identity);
}
