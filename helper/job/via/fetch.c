#include "job/via/fetch.h"

#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "engine/target_ops.h"
#include "job/stage_out/marker.h"
#include "job/state/prepare.h"
#include "job/state/spool_task.h"
#include "job/via/inputs.h"
#include "job/via/queue.h"
#include "plan/plan_json.h"
#include "plan/spooled_rules.h"
#include "stores/spool/spool_index.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static int make_directories(const char *task, struct error *error)
{
    static const char *const PARTS[] = {"", SPOOL_RECORDS, SPOOL_OBJECTS, TASK_RULES, SPOOL_FILES};
    for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
        AUTO_FREE char *path = path_join(task, PARTS[i]);
        if (mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
            return error_system(error, "cannot create %s", path);
    }
    AUTO_FREE char *log = path_join(task, FETCH_LOG);
    AUTO_CLOSE int fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return fd < 0 || dup2(fd, STDERR_FILENO) < 0 ? error_system(error, "cannot write %s", log) : 0;
}

static int check_wanted(const struct spool *spool, uint64_t task, struct error *error)
{
    for (enum via_job job = VIA_USER; job <= VIA_DELIVER; job++) {
        AUTO_FREE char *id = spool_job_id(spool, job, task);
        if (queue_count_live(id, error) == 0)
            return error_set(error, "job %s was cancelled", id);
    }
    return 0;
}

/* Expands the plan as the user's job will, but for the stores themselves. */
static int prepare(const struct spool *spool, uint64_t task, const char *directory, struct job *job,
                   struct error *error)
{
    AUTO_FREE char *number = queue_link_task(spool, task, error);
    if (!number || spool_init_job(spool, task, job, error) < 0)
        return -1;
    strings_take(&job->plan.values.overrides, text_format("SLURM_JOB_ID=%s", number));
    strings_take(&job->plan.values.overrides, text_format("SLURM_JOBID=%s", number));
    AUTO_JSON struct json_object *plan = plan_to_json(&spool->plan);
    if (plan_from_json(plan, &job->plan.declared, error) < 0)
        return -1;
    text_replace(&job->plan.declared.spool, NULL);
    return job_prepare(job, directory, error);
}

/*
 * No node is to be allocated for outputs that could not be delivered. And if the user's job writes
 * some to a file system itself, it could not remove an old marker from a store first.
 */
static int prepare_destinations(struct job *job, struct error *error)
{
    size_t count = job->plan.count;
    AUTO_FREE bool *is_spooled = memory_new(count);
    AUTO_FREE struct transfer *checks = memory_new(count * sizeof(*checks));
    if (spooled_rules_find(job->plan.routes, count, is_spooled, error) < 0)
        return -1;
    size_t check_count = 0;
    bool writes_itself = false;
    for (size_t i = 0; i < count; i++) {
        const struct route *route = &job->plan.routes[i];
        writes_itself |= route->rule->kind == RULE_OUT && !is_spooled[i];
        if (route->rule->kind != RULE_IN && is_spooled[i])
            checks[check_count++] = (struct transfer){route, TRANSFER_CHECK};
    }
    const struct route *marker = job_marker(&job->plan);
    if (job_run_transfers(job, NULL, checks, check_count, error) < 0)
        return -1;
    return writes_itself && marker && marker->target.scheme != SCHEME_FILE
               ? target_remove(&job->engine, marker, error)
               : 0;
}

static int fetch(const struct spool *spool, uint64_t task, const char *directory, struct job *job,
                 bool *is_skipped, struct error *error)
{
    if (check_wanted(spool, task, error) < 0 || prepare(spool, task, directory, job, error) < 0)
        return -1;
    queue_limit_fetching(spool);
    if (job->plan.expanded.skip_done && marker_exists(job, is_skipped, error) < 0)
        return -1;
    if (*is_skipped) {
        const struct location *marker = &job_marker(&job->plan)->target;
        AUTO_FREE char *url = location_url(marker, marker->path);
        message("stage-done %s: exists, so the job is skipped", url);
    } else if (prepare_destinations(job, error) < 0 ||
               spool_inputs_fetch(spool, directory, job, error) < 0) {
        return -1;
    }
    return spool_task_save_fetch(
        directory,
        &(struct spool_fetch){*is_skipped ? FETCH_SKIPPED : FETCH_DONE, job->identity.attempt_id},
        error);
}

int fetch_run(const struct spool *spool, uint64_t task)
{
    AUTO_FREE char *directory = spool_task_path(spool, task);
    AUTO_FREE char *user_job = spool_job_id(spool, VIA_USER, task);
    struct error error;
    bool is_skipped = false;
    int result = make_directories(directory, &error);
    struct job job;
    job_init(&job);
    if (result == 0)
        result = fetch(spool, task, directory, &job, &is_skipped, &error);
    if (result < 0)
        message("%s", error.text);
    job_free(&job);
    if (result < 0 || is_skipped)
        queue_cancel(user_job);
    return result < 0 ? EXIT_STAGE_IN : EXIT_SUCCESS;
}
