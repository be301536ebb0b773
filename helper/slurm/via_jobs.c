#include "slurm/via_jobs.h"

#include "common/plugin_protocol.h"
#include "slurm/query.h"

#include <stdlib.h>
#include <string.h>

enum part {
    PART_FETCH,
    PART_DELIVER,
    PART_TIDY,
    PART_USER,
    PART_COUNT,
};

struct member {
    char *task; /* the id of the user's job or task */
    enum part part;
    struct past_job *job;
};

static const char *task_suffix(const char *id)
{
    return strchrnul(id, '_');
}

/* `user_job` gets the id of the user's job, or of its whole array. */
static enum part classify(const struct past_job *job, char **user_job)
{
    static const char *const PREFIXES[] = {[PART_FETCH] = VIA_FETCH_PREFIX,
                                           [PART_DELIVER] = VIA_DELIVER_PREFIX,
                                           [PART_TIDY] = VIA_TIDY_PREFIX};
    for (enum part part = 0; part < PART_USER; part++) {
        uint64_t number;
        if (text_starts(job->name, PREFIXES[part]) &&
            text_to_number(job->name + strlen(PREFIXES[part]), &number)) {
            *user_job = text_copy(job->name + strlen(PREFIXES[part]));
            return part;
        }
    }
    *user_job = text_slice(job->id, strcspn(job->id, "_"));
    return PART_USER;
}

char *via_jobs_find_user_job(const struct past_job *job)
{
    char *user_job = NULL;
    classify(job, &user_job);
    return user_job;
}

/* It is the working directory of the job that tidies up. */
char *via_jobs_find_spool(const struct past_job *job)
{
    AUTO_FREE char *user_job = via_jobs_find_user_job(job);
    AUTO_FREE char *name = text_format("--name=" VIA_TIDY_PREFIX "%s", user_job);
    AUTO_FREE char *since = accounting_since(job->submitted);
    AUTO_SLURM_TABLE struct slurm_table table = {0};
    struct error ignored;
    slurm_table_read(&table,
                     (const char *[]){"squeue", "--all", "--me", "--states=all", name, NULL},
                     "WorkDir", query_deadline(), &ignored);
    if (table.count == 0 && past_job_has_ended(job))
        slurm_table_read(&table, (const char *[]){"sacct", "-X", name, since, NULL}, "WorkDir",
                         query_deadline(), &ignored);
    return table.count ? text_copy(table.rows[table.count - 1].cells[0]) : NULL;
}

/* Anyone can give a job any name, so only one user's jobs belong together. */
static int by_task(const struct member *a, const struct member *b)
{
    return strverscmp(a->task, b->task) ?: strcmp(a->job->user, b->job->user);
}

static int by_task_then_id(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;
    return by_task(a, b) ?: strverscmp(a->job->id, b->job->id);
}

static struct past_job *take(struct past_job *job)
{
    if (!job)
        return NULL;
    struct past_job *moved = memory_new(sizeof(*moved));
    *moved = *job;
    *job = (struct past_job){0};
    return moved;
}

/* Of two jobs with one name, the later counts. `suffix` is that of the one task to keep, or "". */
static void join(struct accounting *all, bool keeps_others, const char *suffix,
                 struct accounting *joined)
{
    AUTO_FREE struct member *members = memory_new(all->count * sizeof(*members));
    for (size_t i = 0; i < all->count; i++) {
        AUTO_FREE char *user_job = NULL;
        enum part part = classify(&all->jobs[i], &user_job);
        members[i] = (struct member){text_format("%s%s", user_job, task_suffix(all->jobs[i].id)),
                                     part, &all->jobs[i]};
    }
    qsort(members, all->count, sizeof(*members), by_task_then_id);
    for (size_t first = 0, end = 0; first < all->count; first = end) {
        struct past_job *parts[PART_COUNT] = {0};
        for (; end < all->count && by_task(&members[first], &members[end]) == 0; end++)
            parts[members[end].part] = members[end].job;
        struct past_job *shown = parts[PART_DELIVER] ?: keeps_others ? parts[PART_USER] : NULL;
        if (!shown || (*suffix && !text_equal(task_suffix(shown->id), suffix)))
            continue;
        if (parts[PART_DELIVER]) {
            shown->is_via = true;
            shown->fetch = take(parts[PART_FETCH]);
            shown->compute = take(parts[PART_USER]);
        }
        *ARRAY_APPEND(joined->jobs, joined->count) = *shown;
        *shown = (struct past_job){0};
    }
    for (size_t i = 0; i < all->count; i++)
        free(members[i].task);
}

/* The controller forgets a job minutes after its end, and the delivering job ends last. */
static void add_others(struct accounting *accounting, const char *job)
{
    AUTO_FREE char *user_job = NULL;
    enum part part = classify(&accounting->jobs[0], &user_job);
    AUTO_FREE char *user = text_copy(accounting->jobs[0].user);
    if (part != PART_USER) {
        AUTO_FREE char *id = text_format("%s%s", user_job, task_suffix(job));
        accounting_add_job(accounting, id);
    }
    AUTO_FREE char *names =
        part == PART_DELIVER
            ? text_format(VIA_FETCH_PREFIX "%s", user_job)
            : text_format(VIA_FETCH_PREFIX "%s," VIA_DELIVER_PREFIX "%s", user_job, user_job);
    if (accounting_add_queued(accounting, user, names) > 0 || part != PART_USER ||
        !accounting->is_queued)
        accounting_add_accounted(accounting, user, names);
}

void via_jobs_join(struct accounting *accounting, const char *job)
{
    struct accounting all = {0};
    struct accounting joined = {0};
    if (job) {
        accounting_copy(&all, accounting);
        add_others(&all, job);
    }
    join(job ? &all : accounting, !job, job ? task_suffix(job) : "", &joined);
    accounting_free(&all);
    if (job && joined.count == 0)
        return;
    accounting_free(accounting);
    *accounting = joined;
}

static bool is_unfinished(const struct past_job *job)
{
    return job && !past_job_has_ended(job);
}

const char *via_jobs_phase(const struct past_job *job)
{
    if (past_job_has_ended(job))
        return NULL;
    if (!past_job_is_waiting(job))
        return "delivering";
    if (is_unfinished(job->fetch))
        return past_job_is_waiting(job->fetch) ? "waiting to fetch" : "fetching";
    if (!is_unfinished(job->compute))
        return "waiting to deliver";
    return past_job_is_waiting(job->compute) ? "waiting for a node"
                                             : FIRST_OF(past_job_phase(job->compute), "running");
}

static bool was_cancelled(const struct past_job *job)
{
    return job && text_equal(job->state, "CANCELLED");
}

/* Slurm keeps no record of an array's task that was cancelled while it waited. */
static bool lacks_computing(const struct past_job *job)
{
    return job->fetch && !job->compute;
}

bool via_jobs_passes_failure_on(const struct past_job *job)
{
    return text_equal(job->state, "FAILED") && job->status != EXIT_STAGE_OUT && job->status != 0;
}

/* One failure has the later jobs cancelled, or makes them fail. */
const struct past_job *via_jobs_culprit(const struct past_job *job, const char **part)
{
    const struct past_job *culprit = job;
    if (!past_job_failed(job))
        return NULL;
    /* Whoever cancels the delivering job cancels all. */
    const struct past_job *const earlier[] = {job->compute, job->fetch};
    for (size_t i = 0; i < COUNT_OF(earlier); i++)
        if (earlier[i] && past_job_failed(earlier[i]) &&
            !(was_cancelled(earlier[i]) && was_cancelled(job)))
            culprit = earlier[i];
    bool is_own = culprit == job && !(lacks_computing(job) && via_jobs_passes_failure_on(job));
    *part = is_own ? "delivering" : culprit == job->fetch ? "fetching" : "computing";
    return culprit;
}

bool via_jobs_was_skipped(const struct past_job *job)
{
    return text_equal(job->state, "COMPLETED") &&
           (was_cancelled(job->compute) || lacks_computing(job));
}

bool via_jobs_may_be_undelivered(const struct past_job *job)
{
    const struct past_job *compute = job->compute;
    bool has_run =
        compute && past_job_has_ended(compute) && (!was_cancelled(compute) || compute->elapsed > 0);
    return has_run && past_job_failed(job);
}

const char *via_jobs_user_job(const struct past_job *job)
{
    return job->name + strlen(VIA_DELIVER_PREFIX);
}
