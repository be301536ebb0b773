#include "job/stage_in/no_space.h"

#include "cache/space_wait.h"
#include "common/message.h"
#include "common/plugin_protocol.h"
#include "slurm/requeue.h"

#include <sys/param.h>

#define MOST_REQUEUES 5

static void tell_syslog(const struct job *job, const char *line)
{
    if (job->host.ask_root)
        job->host.ask_root(REQUEST_LOG, line);
}

static int check_requeue(const struct job_identity *identity, struct error *error)
{
    if (!identity->has_plugin)
        return error_set(error, "sstage run never requeues a job");
    /*
     * Slurm counts restarts of every cause together, and nothing else of a job outlasts one. So it
     * is every sixth attempt that stays, and a job that was often preempted can still go back.
     */
    if (identity->attempt % (MOST_REQUEUES + 1) == MOST_REQUEUES)
        return error_set(error, "it has been requeued %u times", identity->attempt);
    return requeue_check(identity->id, error);
}

double no_space_begin_wait(void *context)
{
    const struct job *job = context;
    struct error ignored;
    tell_syslog(job, "in state=waiting reason=no-space");
    return check_requeue(&job->identity, &ignored) == 0 ? job->plan.settings.stall_seconds
                                                        : space_wait_longest(&job->plan.settings);
}

static bool stay(const struct job *job, const struct error *error)
{
    if (job->identity.has_plugin)
        message("the job does not go back to the queue for space: %s", error->text);
    AUTO_FREE char *line = text_format("in state=failed reason=no-space: %s", error->text);
    tell_syslog(job, line);
    return false;
}

bool no_space_requeue(struct job *job, const struct strings *nodes)
{
    const struct job_identity *identity = &job->identity;
    struct error error;
    AUTO_FREE char *exclusion =
        identity->has_plugin ? requeue_exclusion(identity->id, nodes, MAX(identity->nodes.count, 1),
                                                 job->engine.memory)
                             : NULL;
    if (check_requeue(identity, &error) < 0 || requeue_now(identity->id, &error) < 0)
        return stay(job, &error);
    bool is_excluded = exclusion && requeue_exclude(identity->id, exclusion, &error) == 0;
    AUTO_FREE char *list = strings_join(nodes, ",");
    message("others hold the scratch space on %s, so the job goes back to the queue%s", list,
            is_excluded ? ", to run elsewhere" : "");
    AUTO_FREE char *line = text_format("in state=requeued reason=no-space nodes=%s excluded=%s",
                                       list, is_excluded ? "yes" : "no");
    tell_syslog(job, line);
    return true;
}
