#include "job/stage_out/overwrite_check.h"

#include "fs/link_text.h"
#include "job/changes/destination.h"
#include "job/stage_out/marker.h"
#include "job/stage_out/output_set.h"
#include "job/state/due.h"

int overwrite_check_marker(struct job *job, struct error *error)
{
    const struct route *marker = job_marker(&job->plan);
    struct destination found;
    if (marker && stall_check_route(&job->engine, marker, error) < 0)
        return -1;
    if (!marker || marker_is_own(&job->identity, &job->plan))
        return 0;
    AUTO_FREE char *path = marker->target.scheme == SCHEME_FILE
                               ? link_text_follow(marker->target.path)
                               : text_copy(marker->target.path);
    if (destination_look(job, marker, path, NULL, &found, error) < 0)
        return -1;
    AUTO_FREE char *url = location_url(&marker->target, marker->target.path);
    return found.finding == FOUND_OTHER && found.is_recent
               ? error_set(error, "%s was written by a later attempt, and is not replaced", url)
               : 0;
}

int overwrite_check(struct job *job, bool lenient, struct error *error)
{
    AUTO_FREE bool *due = memory_new(job->plan.count);
    bool any = journal_field(&job->journal, FIELD_VERDICT) == VERDICT_SUCCESS;
    for (size_t i = 0; i < job->plan.count; i++)
        any |= due[i] = due_is_pending(&job->plan, &job->journal, i);
    int result = any ? overwrite_check_marker(job, error) : 0;

    struct output_set outputs;
    output_set_find(&outputs, &(struct round){job, .due = due, .lists_all = true});
    for (size_t i = 0; i < job->plan.count; i++) {
        if (!due[i] || (result < 0 && !(lenient && error->kind == ERROR_DENIED)))
            continue;
        /* That rule will fail in its turn, and those after it may have a healthy place. */
        if (job_exclude_if_hung(job, i))
            continue;
        struct step_result checked;
        output_set_step(&outputs, (struct step){REQUEST_CHECK_OVERWRITES, .rule = i}, &checked);
        decision_free(&checked.decision);
        result = checked.transfer.failed ? -1 : 0;
        *error = checked.transfer.error;
    }
    output_set_free(&outputs);
    if (result == 0 || error->kind != ERROR_DENIED)
        return result;
    return lenient ? 0 : error_prefix(error, "cannot rule out a later attempt");
}
