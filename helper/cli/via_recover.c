#include "cli/via_recover.h"

#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "job/state/job_file.h"
#include "job/state/spool_task.h"
#include "job/via/queue.h"
#include "job/via/send.h"
#include "job/via/tidy.h"
#include "plan/rule_text.h"
#include "slurm/step.h"
#include "slurm/via_jobs.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static bool load(struct via_recovery *recovery, const char *directory)
{
    if (spool_load(&recovery->spool, directory, &(struct error){0}) == 0)
        return true;
    spool_free(&recovery->spool);
    recovery->spool = (struct spool){0};
    return false;
}

/* The task's directory in the spool, if this is what its job has kept. */
static char *spool_of_kept(const char *directory)
{
    struct job job;
    job_init(&job);
    job_file_read(&job.identity, &job.plan, directory, &(struct error){0});
    char *task = text_copy(job.plan.expanded.spool);
    job_free(&job);
    return task;
}

static void find_by_path(struct via_recovery *recovery, const char *given)
{
    AUTO_FREE char *task = spool_of_kept(given);
    recovery->kept = task ? given : NULL;
    AUTO_FREE char *path = realpath(FIRST_OF(task, given), NULL);
    if (!path || load(recovery, path))
        return;
    AUTO_FREE char *tasks = path_parent(path);
    AUTO_FREE char *directory = path_parent(tasks);
    recovery->is_one_task = text_to_number(path_name(path), &recovery->task);
    if (recovery->is_one_task)
        load(recovery, directory);
}

static void find_by_id(struct via_recovery *recovery, const char *job)
{
    const char *suffix = strchrnul(job, '_');
    struct accounting accounting = {0};
    accounting_add_job(&accounting, job);
    AUTO_FREE char *user_job = accounting.count ? via_jobs_find_user_job(accounting.jobs) : NULL;
    AUTO_FREE char *directory = user_job ? via_jobs_find_spool(accounting.jobs) : NULL;
    accounting_free(&accounting);
    if (!directory)
        return;
    recovery->is_one_task = *suffix && text_to_number(suffix + 1, &recovery->task);
    recovery->user_job = text_format("%s%s", user_job, suffix);
    load(recovery, directory);
}

void via_recovery_find(struct via_recovery *recovery, const char *job)
{
    *recovery = (struct via_recovery){0};
    (strchr(job, '/') ? find_by_path : find_by_id)(recovery, job);
    if (recovery->spool.directory && !recovery->user_job)
        recovery->user_job = recovery->is_one_task
                                 ? spool_job_id(&recovery->spool, VIA_USER, recovery->task)
                                 : text_copy(recovery->spool.ids[VIA_USER]);
}

static size_t list_tasks(const struct via_recovery *recovery, uint64_t **tasks)
{
    size_t found = recovery->spool.directory ? spool_list_tasks(&recovery->spool, tasks) : 0;
    size_t count = 0;
    for (size_t i = 0; i < found; i++)
        if (!recovery->is_one_task || (*tasks)[i] == recovery->task)
            (*tasks)[count++] = (*tasks)[i];
    return count;
}

/* Looking on the nodes takes a job there, which a mere delivery should not wait for. */
bool via_recovery_needs_nodes(const struct via_recovery *recovery,
                              const struct recovery_options *options)
{
    AUTO_FREE uint64_t *tasks = NULL;
    size_t count = list_tasks(recovery, &tasks);
    bool needs = count == 0 || recovery->kept;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *directory = spool_task_path(&recovery->spool, tasks[i]);
        struct spool_result result = spool_task_read_result(directory);
        needs |= spool_task_may_keep_due(&result) ||
                 (!result.succeeded && (options->to || options->discards));
    }
    return needs;
}

static int copy(const struct spool *spool, uint64_t task, const char *to, struct error *error)
{
    struct rule rule;
    AUTO_FREE char *text = text_format(".,to=%s", to);
    if (rule_parse(RULE_OUT, text, &rule, error) < 0)
        return -1;
    AUTO_FREE char *here = getcwd(NULL, 0);
    struct route route = {0};
    struct waiting waiting;
    struct tally total = {0};
    int result = waiting_load(&waiting, spool, task, error) < 0
                     ? -1
                     : route_init(&route, &rule, &(struct places){"/", FIRST_OF(here, "/")}, error);
    for (size_t i = 0; result == 0 && i < waiting.job.plan.count; i++)
        result = spool_send_copy(&waiting, &waiting.rules[i], &route, &total, error);
    AUTO_FREE char *url = result == 0 ? location_url(&route.target, route.target.path) : NULL;
    if (url)
        message("copied from the spool to %s: %s, %s", url, units_files(total.files).text,
                units_size(total.bytes).text);
    waiting_free(&waiting);
    route_free(&route);
    rule_free(&rule);
    return result;
}

static int deliver(const struct spool *spool, uint64_t task, char **srun_options,
                   struct error *error)
{
    AUTO_STRINGS struct strings argv = {0};
    strings_take(&argv, text_format("--partition=%s", spool->partition));
    strings_add(&argv, "--ntasks=1");
    if (spool->account)
        strings_take(&argv, text_format("--account=%s", spool->account));
    for (char **option = srun_options; *option; option++)
        strings_add(&argv, *option);
    strings_take(&argv, path_own_program("sstage"));
    strings_add(&argv, "via-deliver");
    strings_add(&argv, spool->directory);
    strings_take(&argv, text_format("%" PRIu64, task));
    message("starting a job in %s", spool->partition);
    return step_run_as_job(&argv) == 0 ? 0 : error_set(error, "the delivery is still unfinished");
}

static int check_ended(const struct spool *spool, uint64_t task, struct error *error)
{
    for (enum via_job job = VIA_USER; job <= VIA_DELIVER; job++) {
        AUTO_FREE char *id = spool_job_id(spool, job, task);
        int live = queue_count_live(id, error);
        if (live != 0)
            return live < 0 ? -1 : error_set(error, "job %s is still in the queue", id);
    }
    return 0;
}

static void note_nothing_kept(const char *directory)
{
    struct spool_result result = spool_task_read_result(directory);
    if (result.has_begun && spool_task_may_keep_due(&result)) {
        result.has_closed = true;
        result.keeps_due = false;
        AUTO_FREE char *log = spool_task_read_log(directory);
        spool_task_save_result(directory, &result, log, &(struct error){0});
    }
}

static enum recovery recover_task(const struct spool *spool, uint64_t task,
                                  const struct recovery_options *options, char **srun_options)
{
    AUTO_FREE char *directory = spool_task_path(spool, task);
    struct error error;
    int result = check_ended(spool, task, &error);
    if (result == 0 && waiting_remove_if_done(spool, task))
        return RECOVERY_NOTHING_KEPT;
    if (result == 0)
        result = options->discards ? job_file_remove_directory(directory, &error)
                 : options->to     ? copy(spool, task, options->to, &error)
                                   : deliver(spool, task, srun_options, &error);
    if (result < 0)
        message("%s", error.text);
    else if (options->discards)
        message("discarded %s", directory);
    return result < 0 ? RECOVERY_FAILED : RECOVERY_DONE;
}

void via_recovery_note_nodes_empty(const struct via_recovery *recovery)
{
    AUTO_FREE uint64_t *tasks = NULL;
    size_t count = list_tasks(recovery, &tasks);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *directory = spool_task_path(&recovery->spool, tasks[i]);
        if (check_ended(&recovery->spool, tasks[i], &(struct error){0}) == 0)
            note_nothing_kept(directory);
    }
}

enum recovery via_recovery_run(const struct via_recovery *recovery,
                               const struct recovery_options *options, char **srun_options)
{
    const struct spool *spool = &recovery->spool;
    AUTO_FREE uint64_t *tasks = NULL;
    size_t count = list_tasks(recovery, &tasks);
    enum recovery outcome = RECOVERY_NOTHING_KEPT;
    for (size_t i = 0; i < count; i++) {
        enum recovery one = recover_task(spool, tasks[i], options, srun_options);
        outcome = MAX(outcome, one);
    }
    bool is_over = spool->directory != NULL;
    for (size_t job = 0; is_over && job < VIA_JOB_COUNT; job++)
        is_over = queue_count_live(spool->ids[job], &(struct error){0}) == 0;
    if (is_over)
        tidy_spool(spool);
    return outcome;
}

void via_recovery_free(struct via_recovery *recovery)
{
    free(recovery->user_job);
    spool_free(&recovery->spool);
}
