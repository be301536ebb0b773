#include "job/via/queue.h"

#include "common/clock.h"
#include "job/state/spool_task.h"
#include "plan/tasks/array.h"
#include "slurm/query.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define TRIES 3
#define PAUSE_SECONDS 2.0
#define FIRST_WAIT 0.25
#define LONGEST_WAIT 16.0
#define EXIT_CODE " ExitCode="

int queue_count_live(const char *job, struct error *error)
{
    AUTO_SLURM_TABLE struct slurm_table table = {0};
    if (query_queued_job(&table, job, "State", error) < 0)
        return -1;
    int count = 0;
    for (size_t i = 0; i < table.count; i++)
        count += !query_state_has_ended(table.rows[i].cells[0]);
    return count;
}

char *queue_state(const char *job)
{
    AUTO_SLURM_TABLE struct slurm_table table = {0};
    return slurm_table_read_job(&table, job, "State", query_deadline()) > 0
               ? text_copy(table.rows[0].cells[0])
               : NULL;
}

static int run(const char *const *argv, struct error *error)
{
    AUTO_BUFFER struct buffer output = {0};
    return slurm_command_run(argv, query_deadline(), &output, error);
}

void queue_cancel(const char *job)
{
    if (job)
        run((const char *[]){"scancel", "--quiet", job, NULL}, &(struct error){0});
}

static int read_exit_status(const char *job)
{
    AUTO_BUFFER struct buffer output = {0};
    slurm_command_run((const char *[]){"scontrol", "show", "job", job, NULL}, query_deadline(),
                      &output, &(struct error){0});
    int status = EXIT_FAILURE;
    for (const char *at = buffer_text(&output); (at = strstr(at, EXIT_CODE)); at++)
        status = MAX(status, (int)strtol(at + strlen(EXIT_CODE), NULL, 10));
    return status;
}

/* The controller forgets the first tasks of a long array before the last have ended. */
int queue_wait(const char *job)
{
    int status = EXIT_SUCCESS;
    size_t known_failures = 0;
    for (double pause = FIRST_WAIT;; pause = MIN(pause * 1.5, LONGEST_WAIT)) {
        AUTO_SLURM_TABLE struct slurm_table table = {0};
        bool is_over = query_queued_job(&table, job, "State", &(struct error){0}) == 0;
        size_t failures = 0;
        for (size_t i = 0; i < table.count; i++) {
            const char *state = table.rows[i].cells[0];
            is_over &= query_state_has_ended(state);
            failures += query_state_has_ended(state) && !text_equal(state, "COMPLETED");
        }
        int latest =
            failures > 0 && (is_over || failures != known_failures) ? read_exit_status(job) : 0;
        status = MAX(status, latest);
        known_failures = failures;
        if (is_over)
            return status;
        clock_sleep(pause);
    }
}

static int update_once(const char *job, const char *field, const char *value, struct error *error)
{
    AUTO_FREE char *id = text_format("JobId=%s", job);
    AUTO_FREE char *assignment = text_format("%s=%s", field, value);
    return run((const char *[]){"scontrol", "update", id, assignment, NULL}, error);
}

int queue_update(const char *job, const char *field, const char *value, struct error *error)
{
    for (int tries = 1; update_once(job, field, value, error) < 0; tries++) {
        if (tries == TRIES)
            return error_prefix(error, "cannot set the %s of job %s", field, job);
        clock_sleep(PAUSE_SECONDS);
    }
    return 0;
}

static int depend(const struct spool *spool, uint64_t task, enum via_job job, const char *kind,
                  struct error *error)
{
    AUTO_FREE char *id = spool_job_id(spool, job, task);
    AUTO_FREE char *before = spool_job_id(spool, job - 1, task);
    AUTO_FREE char *dependency = text_format("%s:%s", kind, before);
    return queue_update(id, "Dependency", dependency, error);
}

/* A task gets a number of its own when it is first changed. */
char *queue_link_task(const struct spool *spool, uint64_t task, struct error *error)
{
    if (!spool->array)
        return text_copy(spool->ids[VIA_USER]);
    AUTO_FREE char *id = spool_job_id(spool, VIA_USER, task);
    AUTO_SLURM_TABLE struct slurm_table table = {0};
    if (depend(spool, task, VIA_USER, "afterok", error) < 0 ||
        depend(spool, task, VIA_DELIVER, "afterany", error) < 0 ||
        query_queued_job(&table, id, "JobID", error) < 0)
        return NULL;
    if (table.count == 1)
        return text_copy(table.rows[0].cells[0]);
    error_set(error, "Slurm does not know job %s", id);
    return NULL;
}

/* "KIND:ID" for the task whose going on would leave fewer than the spool's limit; else NULL. */
static char *find_gate(const struct spool *spool, const uint64_t *tasks, size_t count,
                       const char *kind, enum via_job job)
{
    AUTO_FREE char *id =
        count >= spool->ahead ? spool_job_id(spool, job, tasks[count - spool->ahead]) : NULL;
    return id ? text_format("%s:%s", kind, id) : NULL;
}

void queue_limit_fetching(const struct spool *spool)
{
    AUTO_FREE uint64_t *tasks = NULL;
    size_t count = spool->array ? spool_list_tasks(spool, &tasks) : 0;
    AUTO_FREE uint64_t *unstarted = memory_new(count * sizeof(*unstarted));
    AUTO_FREE uint64_t *ended = memory_new(count * sizeof(*ended));
    size_t unstarted_count = 0;
    size_t ended_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (spool_is_done(spool, tasks[i]))
            continue;
        AUTO_FREE char *path = spool_task_path(spool, tasks[i]);
        struct spool_result result = spool_task_read_result(path);
        if (!result.has_begun)
            unstarted[unstarted_count++] = tasks[i];
        else if (result.has_closed)
            ended[ended_count++] = tasks[i];
    }
    char *gates[] = {find_gate(spool, unstarted, unstarted_count, "after", VIA_USER),
                     find_gate(spool, ended, ended_count, "afterany", VIA_DELIVER)};
    AUTO_STRINGS struct strings dependencies = {0};
    for (size_t i = 0; i < COUNT_OF(gates); i++)
        if (gates[i])
            strings_take(&dependencies, gates[i]);
    if (dependencies.count == 0)
        return;
    if (spool->dependency)
        strings_add(&dependencies, spool->dependency);
    AUTO_FREE char *list = strings_join(&dependencies, ",");
    /* It fails for the tasks that have started, and holds for the others. */
    update_once(spool->ids[VIA_FETCH], "Dependency", list, &(struct error){0});
}

static void add_range(struct buffer *list, uint64_t first, uint64_t last)
{
    buffer_add_format(list, "%s%" PRIu64 "-%" PRIu64, list->length ? "," : "", first, last);
}

void queue_cancel_idle_tasks(const struct spool *spool)
{
    if (!spool->array || queue_count_live(spool->ids[VIA_USER], &(struct error){0}) != 0)
        return;
    queue_cancel(spool->ids[VIA_FETCH]);
    struct array array;
    array_parse(&array, spool->array);
    AUTO_BUFFER struct buffer list = {0};
    for (size_t first = 0, end; first < array.count; first = end + (end == first)) {
        for (end = first; end < array.count; end++) {
            AUTO_FREE char *path = spool_task_path(spool, array.tasks[end]);
            if (array.tasks[end] - array.tasks[first] != end - first || access(path, F_OK) == 0)
                break;
        }
        if (end > first)
            add_range(&list, array.tasks[first], array.tasks[end - 1]);
    }
    array_free(&array);
    AUTO_FREE char *idle = text_format("%s_[%s]", spool->ids[VIA_DELIVER], buffer_text(&list));
    if (list.length > 0)
        run((const char *[]){"scancel", "--quiet", "--state=PENDING", idle, NULL},
            &(struct error){0});
}
