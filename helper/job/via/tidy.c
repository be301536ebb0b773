#include "job/via/tidy.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/path.h"
#include "job/state/job_file.h"
#include "job/state/spool_task.h"
#include "job/via/deliver.h"
#include "job/via/queue.h"
#include "job/via/waiting.h"
#include "slurm/query.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#define FIRST_PAUSE 0.2
#define LONGEST_PAUSE 10.0
/* A directory that still has no record is then that of a submission which was killed. */
#define ABANDONED_SECONDS 86400

static void remove_input_files(const struct spool *spool)
{
    AUTO_FREE char *inputs = path_join(spool->directory, SPOOL_INPUTS);
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(inputs, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(inputs, names.items[i]);
        if (path_is_directory(path))
            job_file_remove_directory(path, &(struct error){0});
    }
}

/* The script's log, since these jobs have none. Returns -1 if there is none. */
static int open_log(const char *directory)
{
    AUTO_FREE char *log = spool_task_read_log(directory);
    return log ? open(log, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
}

/* Cancelling the id that was printed is cancelling the script, whose `always` outputs are then due.
 */
static void deliver_for_cancelled(const struct spool *spool)
{
    AUTO_FREE uint64_t *tasks = NULL;
    size_t count = spool_list_tasks(spool, &tasks);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *directory = spool_task_path(spool, tasks[i]);
        struct spool_result result = spool_task_read_result(directory);
        if (!result.has_begun || result.succeeded || spool_is_done(spool, tasks[i]))
            continue;
        AUTO_CLOSE int log = open_log(directory);
        if (log >= 0)
            dup2(log, STDERR_FILENO);
        deliver_run(spool, tasks[i], true);
    }
}

/* The job that would have said so was cancelled or killed. */
static void tell_in_log(const struct spool *spool, uint64_t task)
{
    AUTO_FREE char *directory = spool_task_path(spool, task);
    AUTO_FREE char *id = spool_job_id(spool, VIA_DELIVER, task);
    AUTO_FREE char *shown = text_printable(directory);
    AUTO_CLOSE int fd = open_log(directory);
    if (fd >= 0)
        dprintf(fd,
                "sstage: job %s did not deliver all; the rest is kept in %s\n"
                "sstage: to finish, run: sstage recover %s\n",
                id, shown, id);
}

void tidy_spool(const struct spool *spool)
{
    AUTO_FREE uint64_t *tasks = NULL;
    size_t count = spool_list_tasks(spool, &tasks);
    bool keeps = false;
    for (size_t i = 0; i < count; i++) {
        if (waiting_remove_if_done(spool, tasks[i]))
            continue;
        keeps = true;
        if (!spool_is_done(spool, tasks[i]))
            tell_in_log(spool, tasks[i]);
        spool_note_done(spool, tasks[i]);
    }
    AUTO_FREE char *root = path_parent(spool->directory);
    if (keeps)
        remove_input_files(spool);
    else if (job_file_remove_directory(spool->directory, &(struct error){0}) == 0)
        rmdir(root);
}

static bool is_queued(const struct spool *spool, const struct slurm_table *queue)
{
    for (size_t row = 0; row < queue->count; row++)
        for (size_t job = 0; job < VIA_JOB_COUNT; job++)
            if (text_equal(queue->rows[row].cells[OWN_JOB_ID], spool->ids[job]) ||
                text_equal(queue->rows[row].cells[OWN_JOB_ARRAY_ID], spool->ids[job]))
                return true;
    return false;
}

/* For those whose last job was cancelled with the others. Another cluster may share the root. */
static void tidy_others(const struct spool *own)
{
    AUTO_FREE char *root = path_parent(own->directory);
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(root, &names);
    AUTO_FREE struct spool *others = memory_new(names.count * sizeof(*others));
    size_t count = 0;
    struct error error;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(root, names.items[i]);
        struct stat status;
        bool is_loaded = spool_load(&others[count], path, &error) == 0;
        if (!is_loaded && error.kind == ERROR_ABSENT && stat(path, &status) == 0 &&
            clock_wall() > clock_seconds(status.st_mtim) + ABANDONED_SECONDS)
            job_file_remove_directory(path, &error);
        if (is_loaded && own->cluster && text_equal(others[count].cluster, own->cluster) &&
            !text_equal(path, own->directory))
            count++;
        else
            spool_free(&others[count]);
    }
    AUTO_SLURM_TABLE struct slurm_table queue = {0};
    bool is_known = count > 0 && query_own_jobs(&queue, &error) == 0;
    for (size_t i = 0; i < count; i++) {
        if (is_known && !is_queued(&others[i], &queue))
            tidy_spool(&others[i]);
        spool_free(&others[i]);
    }
}

void tidy_run(const struct spool *spool)
{
    struct error ignored;
    for (enum via_job job = VIA_FETCH; job <= VIA_USER; job++)
        for (double pause = FIRST_PAUSE; queue_count_live(spool->ids[job], &ignored) != 0;
             pause = MIN(2 * pause, LONGEST_PAUSE)) {
            queue_cancel(spool->ids[job]);
            clock_sleep(pause);
        }
    deliver_for_cancelled(spool);
    tidy_others(spool);
    tidy_spool(spool);
}
