#include "job/stage_out/marker.h"

#include "common/clock.h"
#include "common/io.h"
#include "engine/target_ops.h"
#include "job/state/log.h"
#include "plan/spooled_rules.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int marker_exists(struct job *job, bool *exists, struct error *error)
{
    const struct route *marker = job_marker(&job->plan);
    struct object object;
    *exists = marker && stall_check_route(&job->engine, marker, error) == 0 &&
              target_stat(&job->engine, marker, marker->target.path, &object, error) == 0;
    if (marker && !*exists && error->kind != ERROR_ABSENT)
        return error_prefix(error, "cannot tell whether the job is done");
    return 0;
}

void marker_note_absence(struct job *job)
{
    const struct route *marker = job_marker(&job->plan);
    bool exists;
    struct error ignored;
    job->began_without_marker = marker && marker->target.scheme == SCHEME_FILE &&
                                marker_exists(job, &exists, &ignored) == 0 && !exists;
}

bool marker_may_wait(struct job *job)
{
    struct error error;
    return job->began_without_marker &&
           stall_check_route(&job->engine, job_marker(&job->plan), &error) < 0 &&
           error.kind != ERROR_CANCELLED;
}

bool marker_is_own(const struct job_identity *identity, const struct job_plan *plan)
{
    const struct route *marker = job_marker(plan);
    struct error ignored;
    AUTO_JSON struct json_object *receipt = marker && marker->target.scheme == SCHEME_FILE
                                                ? json_load(marker->target.path, &ignored)
                                                : NULL;
    return text_equal(json_text(receipt, "writer"), identity->attempt_id);
}

/* Where a marker for a file system is written instead, if the job has a spool; else NULL. */
static char *path_in_spool(const struct route *marker)
{
    const struct rule *rule = marker->rule;
    return rule->spool && marker->target.scheme == SCHEME_FILE
               ? spooled_rules_path(rule->spool, rule->spool_name, marker)
               : NULL;
}

static int remove_marker(void *context, size_t index, struct error *error)
{
    (void)index;
    struct job *job = context;
    AUTO_FREE char *waiting = path_in_spool(job_marker(&job->plan));
    if (waiting && target_remove_path(&job->engine, job_marker(&job->plan), waiting, error) < 0)
        return -1;
    return target_remove(&job->engine, job_marker(&job->plan), error);
}

int marker_clear(struct job *job, struct error *error)
{
    const struct route *marker = job_marker(&job->plan);
    if (!marker || journal_field(&job->journal, FIELD_MARKER_CLEARED))
        return 0;
    /* On a worker, which can be given up if the file system hangs. */
    if ((marker->target.scheme == SCHEME_FILE
             ? engine_for_each(&job->engine, marker, 1, remove_marker, job, error)
             : remove_marker(job, 0, error)) < 0)
        return error_prefix(error, "an old marker must go before any output is written");
    journal_set(&job->journal, FIELD_MARKER_CLEARED, true);
    return 0;
}

static char *compose_receipt(struct job *job)
{
    AUTO_STRINGS struct strings outputs = {0};
    for (size_t i = 0; i < job->plan.count; i++)
        if (journal_get(&job->journal, TABLE_RULES, i))
            strings_take(&outputs,
                         route_final_url(&job->plan.routes[i], job->plan.routes[i].target.path));

    AUTO_JSON struct json_object *json = json_object_new_object();
    json_set_text(json, "job", job->identity.id);
    json_set_number(json, "attempt", job->identity.attempt);
    json_set_text(json, "writer", job->identity.attempt_id);
    json_set_text(json, "finished", units_timestamp(clock_wall()).text);
    json_set_number(json, "files", journal_field(&job->journal, FIELD_OUT_FILES));
    json_set_number(json, "bytes", journal_field(&job->journal, FIELD_OUT_BYTES));
    json_set_strings(json, "outputs", &outputs);
    return text_format("%s\n", json_line(json));
}

/* The receipt is a file in memory, since the job may have filled the disk. */
static int send_receipt(struct job *job, const struct route *marker, struct error *error)
{
    AUTO_FREE char *receipt = compose_receipt(job);
    AUTO_CLOSE int fd = memfd_create("receipt", MFD_CLOEXEC);
    if (fd < 0 || io_write(fd, receipt, strlen(receipt)) < 0 ||
        fchmod(fd, (DEFFILEMODE & ~job->identity.umask) | S_IRUSR) < 0)
        return error_system(error, "cannot compose the marker");
    AUTO_FREE char *path = text_format("/proc/self/fd/%d", fd);
    struct route route = *marker;
    AUTO_FREE char *waiting = path_in_spool(marker);
    route.source.path = path;
    route.target.path = waiting ?: route.target.path;
    struct transfer transfer = {.route = &route, .attempt_id = job->identity.attempt_id};
    return job_run_transfers(job, "stage-done", &transfer, 1, error);
}

int marker_write(struct job *job)
{
    const struct route *marker = job_marker(&job->plan);
    if (!marker)
        return 0;
    struct error error;
    int result = send_receipt(job, marker, &error);
    AUTO_FREE char *outcome =
        result == 0 ? text_copy("written") : text_format("failed: %s", error.text);
    log_rule(job, marker, outcome);
    return result;
}
