#include "cli/report/report_live.h"

#include "common/clock.h"
#include "common/units.h"
#include "slurm/via_jobs.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

static double age(const struct audit_push *push)
{
    return MAX(clock_wall() - (double)push->last_success, 0);
}

enum urgency {
    URGENCY_PUSH_FAILED,
    URGENCY_BUSY,
    URGENCY_WAITING,
    URGENCY_COUNT,
};

static const char *phase_of(const struct past_job *job)
{
    return job->is_via ? via_jobs_phase(job) : past_job_phase(job);
}

static enum urgency urgency_of(const struct past_job *job)
{
    if (past_job_push(past_job_computing(job)).state == AUDIT_FAILED)
        return URGENCY_PUSH_FAILED;
    return text_starts(phase_of(job), "waiting") ? URGENCY_WAITING : URGENCY_BUSY;
}

static void print_job(const struct past_job *job)
{
    const char *phase = phase_of(job);
    struct audit_progress progress = past_job_progress(past_job_computing(job));
    struct audit_push push = past_job_push(past_job_computing(job));
    printf("%s is %s", job->id, phase);
    if (progress.files_found > 0)
        printf("%s: %" PRIu64 " of %s, %s of %s",
               text_equal(phase, "running") ? " and pushing" : "", progress.files,
               units_files(progress.files_found).text, units_size(progress.bytes).text,
               units_size(progress.bytes_found).text);
    if (push.state == AUDIT_FAILED)
        printf("; its last push FAILED, and the log says why");
    if (push.last_success > 0)
        printf("; last %spush %s ago", push.state == AUDIT_FAILED ? "good " : "",
               units_span(age(&push)).text);
    putchar('\n');
}

static void print_jobs(const struct accounting *accounting, enum urgency urgency, size_t most,
                       size_t *lines)
{
    for (size_t i = 0; i < accounting->count; i++) {
        const struct past_job *job = &accounting->jobs[i];
        if (!phase_of(job) || urgency_of(job) != urgency || (*lines)++ >= most)
            continue;
        if (*lines == 1)
            putchar('\n');
        print_job(job);
    }
}

void report_live_print(const struct accounting *accounting, size_t most)
{
    size_t lines = 0;
    for (enum urgency urgency = 0; urgency < URGENCY_COUNT; urgency++)
        print_jobs(accounting, urgency, most, &lines);
    if (lines > most)
        printf("... and %zu more; --json lists all\n", lines - most);
    if (lines > 0)
        printf("(news of a running job can take up to %.0f minutes to show here)\n",
               AUDIT_LONGEST_INTERVAL / 60);
}

void report_live_describe(const struct past_job *job, struct json_object *json)
{
    struct audit_progress progress = past_job_progress(past_job_computing(job));
    struct audit_push push = past_job_push(past_job_computing(job));
    if (!phase_of(job))
        return;
    json_set_text(json, "phase", phase_of(job));
    if (progress.files_found > 0) {
        struct json_object *figures = json_object_new_object();
        json_set_number(figures, "files", progress.files);
        json_set_number(figures, "files_found", progress.files_found);
        json_set_number(figures, "bytes", progress.bytes);
        json_set_number(figures, "bytes_found", progress.bytes_found);
        json_object_object_add(json, "progress", figures);
    }
    if (push.state != AUDIT_NONE)
        json_set_text(json, "push", push.state == AUDIT_OK ? "ok" : "failed");
    if (push.last_success > 0)
        json_set_number(json, "push_age_secs", (uint64_t)age(&push));
}
