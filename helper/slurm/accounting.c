#include "slurm/accounting.h"

#include "common/audit.h"
#include "common/clock.h"
#include "common/slurm/slurm_command.h"
#include "common/units.h"
#include "slurm/query.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define TIMEOUT 600.0
#define HIGHEST_TASK 4000000UL
#define ACCOUNTED_COLUMNS "JobID,User,State,Elapsed,AdminComment,Comment,JobName,ExitCode,Submit"
#define QUEUED_COLUMNS                                                                             \
    "JobArrayID,UserName,State,TimeUsed,Admin_Comment,Comment,Name,exit_code,SubmitTime"
/* A requeue renews a job's time of submission, and the clocks may change by an hour. */
#define LOOK_BACK_SECONDS (24L * 60 * 60)

enum {
    COLUMN_ID,
    COLUMN_USER,
    COLUMN_STATE,
    COLUMN_ELAPSED,
    COLUMN_ADMIN_COMMENT,
    COLUMN_COMMENT,
    COLUMN_NAME,
    COLUMN_EXIT_CODE,
    COLUMN_SUBMITTED,
};

/* It is STATUS:SIGNAL, or from some versions of squeue a status of waitpid(). */
static int read_status(const char *text)
{
    int number = (int)strtol(text, NULL, 10);
    return strchr(text, ':') ? number : WEXITSTATUS(number);
}

static time_t read_time(const char *text)
{
    struct tm parts = {.tm_isdst = -1};
    return strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) ? mktime(&parts) : 0;
}

static void add_jobs(struct accounting *accounting, const struct slurm_table *table, bool is_live)
{
    for (size_t i = 0; i < table->count; i++) {
        const char *const *cells = table->rows[i].cells;
        struct past_job *job = ARRAY_APPEND(accounting->jobs, accounting->count);
        /* Users cannot set AdminComment, so it is trusted first. */
        char *token = audit_find(cells[COLUMN_ADMIN_COMMENT]);
        *job = (struct past_job){text_copy(cells[COLUMN_ID]),
                                 text_copy(cells[COLUMN_USER]),
                                 text_slice(cells[COLUMN_STATE], strcspn(cells[COLUMN_STATE], " ")),
                                 token ? token : audit_find(cells[COLUMN_COMMENT]),
                                 .is_live = is_live,
                                 .name = text_copy(cells[COLUMN_NAME]),
                                 .status = read_status(cells[COLUMN_EXIT_CODE]),
                                 .submitted = read_time(cells[COLUMN_SUBMITTED])};
        units_parse_duration(cells[COLUMN_ELAPSED], 1, &job->elapsed);
    }
}

bool past_job_has_ended(const struct past_job *job)
{
    return query_state_has_ended(job->state);
}

bool past_job_failed(const struct past_job *job)
{
    return past_job_has_ended(job) && !text_equal(job->state, "COMPLETED");
}

/* Accounting has the last word on a job that has ended, and the controller on any other. */
static int rank(const struct past_job *job)
{
    return past_job_has_ended(job) ? 1 + job->is_live : job->is_live ? 0 : 3;
}

static int by_id_then_merit(const void *left, const void *right)
{
    const struct past_job *a = left;
    const struct past_job *b = right;
    int order = strverscmp(a->id, b->id);
    return order ? order : rank(a) - rank(b);
}

static void past_job_free(struct past_job *job)
{
    free(job->id);
    free(job->user);
    free(job->state);
    free(job->token);
    free(job->name);
}

static void free_part(struct past_job *part)
{
    if (part)
        past_job_free(part);
    free(part);
}

/* Takes `id` over. */
static void add_copy(struct accounting *accounting, struct past_job job, char *id)
{
    job.id = id;
    job.user = text_copy(job.user);
    job.state = text_copy(job.state);
    job.token = text_copy(job.token);
    job.name = text_copy(job.name);
    *ARRAY_APPEND(accounting->jobs, accounting->count) = job;
}

void accounting_copy(struct accounting *copy, const struct accounting *accounting)
{
    *copy = (struct accounting){.is_queued = accounting->is_queued};
    for (size_t i = 0; i < accounting->count; i++)
        add_copy(copy, accounting->jobs[i], text_copy(accounting->jobs[i].id));
}

/* Accounting has one row, such as "12_[3-9:2,20%4]", for all the tasks that have not started. */
static void expand_range(struct accounting *accounting, size_t index)
{
    struct past_job range = accounting->jobs[index];
    range.token = NULL;
    range.elapsed = 0;
    const char *open = strchr(range.id, '[');
    for (char *at = (char *)open;
         at && (*at == '[' || *at == ',') && isdigit((unsigned char)at[1]);) {
        unsigned long task = strtoul(at + 1, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : task;
        unsigned long step = *at == ':' ? strtoul(at + 1, &at, 10) : 1;
        for (; task <= MIN(last, HIGHEST_TASK); task += MAX(step, 1))
            add_copy(accounting, range,
                     text_format("%.*s%lu", (int)(open - range.id), range.id, task));
    }
}

/* Until accounting learns of an array's tasks, it has the array as one job. */
static bool stands_for_tasks(const struct accounting *accounting, size_t index)
{
    const char *id = accounting->jobs[index].id;
    AUTO_FREE char *prefix = text_format("%s_", id);
    return strchr(id, '[') ||
           (index + 1 < accounting->count && text_starts(accounting->jobs[index + 1].id, prefix));
}

static void drop_repeats(struct accounting *accounting)
{
    size_t kept = 0;
    if (accounting->count > 0)
        qsort(accounting->jobs, accounting->count, sizeof(struct past_job), by_id_then_merit);
    for (size_t i = 0; i < accounting->count; i++) {
        struct past_job *job = &accounting->jobs[i];
        if (stands_for_tasks(accounting, i) ||
            (kept > 0 && text_equal(accounting->jobs[kept - 1].id, job->id)))
            past_job_free(job);
        else
            accounting->jobs[kept++] = *job;
    }
    accounting->count = kept;
}

static void tidy(struct accounting *accounting)
{
    for (size_t i = accounting->count; i-- > 0;)
        expand_range(accounting, i);
    drop_repeats(accounting);
}

static int ask_accounting(struct accounting *accounting, const struct strings *selection,
                          struct error *error)
{
    AUTO_STRINGS struct strings argv = {0};
    strings_split(&argv, "sacct -X", " ");
    strings_append(&argv, selection);
    AUTO_SLURM_TABLE struct slurm_table table = {0};
    int result = slurm_table_read(&table, (const char *const *)argv.items, ACCOUNTED_COLUMNS,
                                  clock_monotonic() + TIMEOUT, error);
    add_jobs(accounting, &table, false);
    return result;
}

/* Accounting lags, and nothing in its answer says by how much. */
static int ask_controller(struct accounting *accounting, const char *job, struct error *error)
{
    AUTO_SLURM_TABLE struct slurm_table table = {0};
    int result = query_queued_job(&table, job, QUEUED_COLUMNS, error);
    add_jobs(accounting, &table, true);
    accounting->is_queued |= table.count > 0;
    tidy(accounting);
    return result;
}

void accounting_add_job(struct accounting *accounting, const char *job)
{
    AUTO_STRINGS struct strings selection = {0};
    struct error ignored;
    strings_take(&selection, text_format("--jobs=%s", job));
    ask_accounting(accounting, &selection, &ignored);
    ask_controller(accounting, job, &ignored);
}

size_t accounting_add_queued(struct accounting *accounting, const char *user, const char *names)
{
    AUTO_SLURM_TABLE struct slurm_table table = {0};
    struct error ignored;
    slurm_table_read(&table,
                     (const char *[]){"squeue", "-r", "--all", "--states=all", "--user", user,
                                      "--name", names, NULL},
                     QUEUED_COLUMNS, query_deadline(), &ignored);
    add_jobs(accounting, &table, true);
    tidy(accounting);
    return table.count;
}

char *accounting_since(time_t submitted)
{
    long seconds = submitted ? (long)(time(NULL) - submitted) : 0;
    return text_format("--starttime=now-%ldminutes", (seconds + LOOK_BACK_SECONDS) / 60);
}

void accounting_add_accounted(struct accounting *accounting, const char *user, const char *names)
{
    time_t now = time(NULL);
    time_t first = now;
    for (size_t i = 0; i < accounting->count; i++)
        first = MIN(first, accounting->jobs[i].submitted ?: now);
    AUTO_STRINGS struct strings selection = {0};
    struct error ignored;
    strings_take(&selection, text_format("--user=%s", user));
    strings_take(&selection, text_format("--name=%s", names));
    strings_take(&selection, accounting_since(first));
    ask_accounting(accounting, &selection, &ignored);
    tidy(accounting);
}

int accounting_load(struct accounting *accounting, const struct strings *selection, const char *job,
                    struct error *error)
{
    *accounting = (struct accounting){0};
    int result = ask_accounting(accounting, selection, error);
    if (!job)
        drop_repeats(accounting);
    else if (ask_controller(accounting, job, error) < 0 && accounting->count == 0)
        return -1;
    if (job)
        return accounting->count > 0
                   ? 0
                   : error_set(error, "Slurm knows no job %s%s", job,
                               result < 0 ? " in its queue, and sacct did not answer" : "");
    return result < 0 ? error_append(error, "; a report over time needs accounting, users that "
                                            "exist, and times like 2027-01-31 or now-7days")
                      : 0;
}

void accounting_free(struct accounting *accounting)
{
    for (size_t i = 0; i < accounting->count; i++) {
        free_part(accounting->jobs[i].fetch);
        free_part(accounting->jobs[i].compute);
        past_job_free(&accounting->jobs[i]);
    }
    free(accounting->jobs);
}

const struct past_job *past_job_computing(const struct past_job *job)
{
    return job->compute ?: job;
}

static char *field_text(const struct past_job *job, const char *key)
{
    return job->token ? audit_field(job->token, key) : NULL;
}

static double to_number(const char *text)
{
    double number = text && text_made_of(text, DIGITS ".") ? strtod(text, NULL) : 0;
    return MIN(number, 1e18);
}

static double field(const struct past_job *job, const char *phase, const char *name)
{
    AUTO_FREE char *key = text_format("%s_%s", phase, name);
    AUTO_FREE char *value = field_text(job, key);
    return to_number(value);
}

static bool field_is(const struct past_job *job, const char *key, const char *expected)
{
    AUTO_FREE char *value = field_text(job, key);
    return text_equal(value, expected);
}

/* A comment outlives a requeue, and the controller takes no last word from the attempt. */
bool past_job_is_waiting(const struct past_job *job)
{
    return text_equal(job->state, "PENDING") || text_starts(job->state, "REQUEUE") ||
           text_equal(job->state, "RESV_DEL_HOLD") || text_equal(job->state, "SPECIAL_EXIT");
}

char *past_job_outcome(const struct past_job *job, const char *direction)
{
    if (field_is(job, direction, "running") &&
        (past_job_is_waiting(job) || past_job_has_ended(job)))
        return text_copy(past_job_is_waiting(job) ? "requeued" : "unknown");
    return field_text(job, direction);
}

const char *past_job_phase(const struct past_job *job)
{
    if (!job->token || past_job_is_waiting(job) || past_job_has_ended(job))
        return NULL;
    if (field_is(job, "in", "running"))
        return "staging in";
    if (field_is(job, "out", "running"))
        return "staging out";
    /* Once Slurm is ending a job, its token can no longer change. */
    bool runs = field_is(job, "out", NULL) && !text_equal(job->state, "COMPLETING");
    return runs ? "running" : "ending";
}

static void read_fraction(const struct past_job *job, const char *key, uint64_t *part,
                          uint64_t *whole)
{
    AUTO_FREE char *value = field_text(job, key);
    char *rest = value;
    *part = (uint64_t)to_number(strsep(&rest, "/"));
    *whole = (uint64_t)to_number(rest);
}

struct audit_progress past_job_progress(const struct past_job *job)
{
    struct audit_progress progress = {0};
    if (past_job_phase(job)) {
        read_fraction(job, "progress_files", &progress.files, &progress.files_found);
        read_fraction(job, "progress_bytes", &progress.bytes, &progress.bytes_found);
    }
    return progress;
}

struct audit_push past_job_push(const struct past_job *job)
{
    AUTO_FREE char *time = field_text(job, "pushed");
    return (struct audit_push){field_is(job, "push", "ok")       ? AUDIT_OK
                               : field_is(job, "push", "failed") ? AUDIT_FAILED
                                                                 : AUDIT_NONE,
                               (uint64_t)to_number(time)};
}

static void add_computing(struct figures *figures, const struct past_job *job)
{
    static const char *const PHASES[] = {"in", "out"};
    double seconds[] = {field(job, "in", "secs"), field(job, "out", "secs")};
    struct audit_progress progress = past_job_progress(job);
    /* The token has a stage-in's time only once that is over, and a stage-out's rule by rule. */
    bool stages_in = field_is(job, "in", "running");
    if (stages_in)
        seconds[0] = job->elapsed;
    figures->tokens += job->token != NULL;
    for (size_t i = 0; i < COUNT_OF(PHASES); i++) {
        figures->files[i] += (uint64_t)field(job, PHASES[i], "files");
        figures->bytes[i] += (uint64_t)field(job, PHASES[i], "bytes");
        figures->untimed_bytes[i] += (uint64_t)field(job, PHASES[i], "untimed");
        figures->seconds[i] += seconds[i];
    }
    figures->files[!stages_in] += progress.files;
    figures->bytes[!stages_in] += progress.bytes;
    figures->untimed_bytes[1] += stages_in ? 0 : progress.bytes;
    figures->script_seconds += MAX(job->elapsed - seconds[0] - seconds[1], 0);
    figures->cache_bytes += (uint64_t)field(job, "cache", "bytes");
}

void figures_add(struct figures *figures, const struct past_job *job)
{
    figures->jobs++;
    figures->failed += past_job_failed(job);
    if (job->is_via) {
        figures->via_jobs++;
        figures->via_seconds[0] += job->fetch ? job->fetch->elapsed : 0;
        figures->via_seconds[1] += job->elapsed;
    }
    if (!job->is_via || job->compute)
        add_computing(figures, past_job_computing(job));
}

char *accounting_failed_tasks(const struct accounting *accounting)
{
    struct buffer list = {0};
    size_t range_start = 0;
    unsigned long previous = 0;
    for (size_t i = 0; i < accounting->count; i++) {
        const char *task = strchr(accounting->jobs[i].id, '_');
        if (!task++ || !past_job_failed(&accounting->jobs[i]))
            continue;
        unsigned long number = strtoul(task, NULL, 10);
        if (range_start > 0 && number == previous + 1) {
            buffer_truncate(&list, range_start);
            buffer_add_format(&list, "-%lu", number);
        } else {
            buffer_add_format(&list, "%s%lu", list.length ? "," : "", number);
            range_start = list.length;
        }
        previous = number;
    }
    return buffer_take(&list);
}
