#include "job/stage_out/delivered_check.h"

#include "job/changes/changes.h"
#include "job/changes/destination.h"
#include "job/nodes/leader.h"

struct rechecker {
    struct job *job;
    size_t rule;
};

static int check(void *context, size_t index, struct error *error)
{
    const struct rechecker *rechecker = context;
    struct job *job = rechecker->job;
    /* It is looked at with the credentials that delivered it. */
    struct baseline baseline = job->tracking.baselines->all[index];
    baseline.input_rule = 0;
    /* A script may remove what it pushed. Whatever its rule still had at the end is noted again. */
    if (baseline.rule != rechecker->rule ||
        (baseline.flags & (BASELINE_PUSHED | BASELINE_DIRECTORY | BASELINE_REMOVED)))
        return 0;
    const struct route *route = &job->plan.routes[baseline.rule];
    struct destination found;
    if (destination_look(job, route, baseline.remote, &baseline, &found, error) < 0)
        return -1;
    if (found.finding == FOUND_KNOWN || found.finding == FOUND_COPIED)
        return 0;
    AUTO_FREE char *url = location_url(&route->target, baseline.remote);
    return error_set(error, "%s has been %s since this attempt delivered it", url,
                     found.finding == FOUND_NOTHING ? "removed"
                                                    : "replaced, perhaps by a later attempt,");
}

int delivered_check_here(struct job *job, struct error *error)
{
    if (journal_field(&job->journal, FIELD_RECORDS_LOST))
        return error_set(error, "scratch was too full to record which files were delivered, so "
                                "they cannot be checked");
    int result = changes_load_baselines(job, error);
    for (size_t i = 0; result == 0 && i < job->plan.count; i++)
        if (job->tracking.baselines->rule_has_any[i] && journal_get(&job->journal, TABLE_RULES, i))
            result =
                engine_for_each(&job->engine, &job->plan.routes[i], job->tracking.baselines->count,
                                check, &(struct rechecker){job, i}, error);
    return result;
}

int delivered_check_everywhere(struct job *job, struct error *error)
{
    return delivered_check_here(job, error) < 0
               ? -1
               : leader_request(job, REQUEST_CHECK_DELIVERED, error);
}
