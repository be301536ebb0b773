#include "cli/report/report_via.h"

#include "common/path.h"
#include "common/units.h"
#include "job/via/spool.h"
#include "slurm/via_jobs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

char *report_via_cells(const struct figures *figures)
{
    if (figures->via_jobs == 0)
        return text_copy("");
    return text_format(" %9s %10s", units_span(figures->via_seconds[0]).text,
                       units_span(figures->via_seconds[1]).text);
}

void report_via_print_failures(const struct accounting *accounting, size_t most)
{
    size_t lines = 0;
    for (size_t i = 0; i < accounting->count && lines < most; i++) {
        const struct past_job *job = &accounting->jobs[i];
        const char *part;
        const struct past_job *culprit = job->is_via ? via_jobs_culprit(job, &part) : NULL;
        if (culprit)
            printf("%s%s failed in %s: job %s ended as %s\n", lines++ ? "" : "\n", job->id, part,
                   culprit->id, culprit->state);
    }
}

char *report_via_find_spool(const struct accounting *accounting)
{
    size_t i = 0;
    while (i < accounting->count && !via_jobs_may_be_undelivered(&accounting->jobs[i]))
        i++;
    AUTO_FREE char *spool =
        i < accounting->count ? via_jobs_find_spool(&accounting->jobs[i]) : NULL;
    AUTO_FREE char *root = path_parent(FIRST_OF(spool, ""));
    AUTO_FREE char *base = path_parent(root);
    return path_is_directory(base) ? text_copy(spool) : NULL;
}

/*
 * A task's directory in the spool goes when nothing waits, of which Slurm hears nothing. So the
 * job's status counts only where the spool cannot be looked into.
 */
static bool is_undelivered(const struct past_job *job, const char *spool)
{
    if (!via_jobs_may_be_undelivered(job))
        return false;
    const char *suffix = strchr(job->id, '_');
    uint64_t task = 0;
    text_to_number(suffix ? suffix + 1 : NULL, &task);
    AUTO_FREE char *path = spool ? spool_task_path(&(struct spool){(char *)spool}, task) : NULL;
    bool exists = path && access(path, F_OK) == 0;
    return exists || (path && errno == ENOENT) ? exists : !via_jobs_passes_failure_on(job);
}

void report_via_print_recovery(const struct accounting *accounting, const char *spool,
                               const char *id)
{
    bool any = false;
    for (size_t i = 0; i < accounting->count; i++)
        any |= is_undelivered(&accounting->jobs[i], spool);
    if (any)
        printf("to finish the delivery: sstage recover %s\n", id);
}

static void describe_part(const char *key, const struct past_job *part, struct json_object *parts)
{
    if (!part)
        return;
    struct json_object *json = json_object_new_object();
    json_set_text(json, "id", part->id);
    json_set_text(json, "state", part->state);
    json_object_object_add(parts, key, json);
}

void report_via_describe(const struct past_job *job, const char *spool, struct json_object *json)
{
    if (!job->is_via)
        return;
    struct json_object *parts = json_object_new_object();
    describe_part("fetching", job->fetch, parts);
    describe_part("computing", job->compute, parts);
    describe_part("delivering", job, parts);
    json_object_object_add(json, "parts", parts);
    const char *part;
    if (via_jobs_culprit(job, &part))
        json_set_text(json, "failed_in", part);
    json_object_object_add(json, "skipped", json_object_new_boolean(via_jobs_was_skipped(job)));
    json_object_object_add(json, "undelivered",
                           json_object_new_boolean(is_undelivered(job, spool)));
}
