#include "job/changes/exclusion.h"

#include "common/path.h"
#include "fs/link_text.h"
#include "job/state/job.h"

#include <stdlib.h>

/* A walk from `outer` may send a link as a link, and so miss what `inner` names through one. */
static bool is_behind_link(const char *outer, const char *inner)
{
    AUTO_FREE char *root = path_resolve(outer, NULL);
    AUTO_FREE char *walked = path_join(root, path_below(outer, inner));
    AUTO_FREE char *real = path_resolve(inner, NULL);
    return !text_equal(walked, real);
}

/* A later rule holds back the part that it picks out. One that sweeps up the rest does not. */
bool exclusion_may_hold_back(const struct route *route, const struct route *later)
{
    const char *inside = path_below(later->source.path, route->source.path);
    if (!inside)
        return path_below(route->source.path, later->source.path);
    if (selection_picks(&later->selection))
        return !is_behind_link(later->source.path, route->source.path);
    return !*inside && rule_when(route->rule) == rule_when(later->rule);
}

bool exclusion_is_same_store(const struct route *left, const struct route *right)
{
    const struct location *places[] = {route_remote(left), route_remote(right)};
    return places[0]->scheme == places[1]->scheme &&
           text_equal(FIRST_OF(places[0]->bucket, ""), FIRST_OF(places[1]->bucket, "")) &&
           text_equal(FIRST_OF(rule_option(left->rule, OPTION_ENDPOINT), ""),
                      FIRST_OF(rule_option(right->rule, OPTION_ENDPOINT), ""));
}

/* A place that hangs must not be touched, and no file of a rule that can be sent lands there. */
static bool answers(struct job *job, const struct route *route)
{
    struct error ignored;
    return stall_check_route(&job->engine, route, &ignored) == 0;
}

void exclusions_init(struct exclusions *exclusions, const struct round *round, size_t rule)
{
    struct job *job = round->job;
    const struct route *route = &job->plan.routes[rule];
    *exclusions = (struct exclusions){job, route};
    for (size_t i = rule + 1; i < job->plan.count; i++)
        if ((round->due[i] || (round->is_periodic && job->plan.routes[i].rule->kind == RULE_OUT)) &&
            exclusion_may_hold_back(route, &job->plan.routes[i]) &&
            exclusion_is_same_store(route, &job->plan.routes[i]) &&
            answers(job, &job->plan.routes[i]))
            *ARRAY_APPEND(exclusions->later, exclusions->later_count) = &job->plan.routes[i];
    /* One whose list cannot be read holds nothing back, and fails in its turn. */
    for (size_t i = 0; i < exclusions->later_count; i++)
        route_read_list(exclusions->later[i], &(struct error){0});

    const struct route *marker = job_marker(&job->plan);
    if (marker && exclusion_is_same_store(route, marker))
        exclusions->marker = marker->target.scheme == SCHEME_FILE && answers(job, marker)
                                 ? link_text_follow(marker->target.path)
                                 : text_copy(marker->target.path);
}

static bool is_held_back(const struct exclusions *exclusions, const struct entry *entry)
{
    bool is_directory = entry->kind == ENTRY_DIRECTORY;
    AUTO_FREE char *own = exclusions->later_count > 0
                              ? route_destination(exclusions->route, entry->source, is_directory)
                              : NULL;
    for (size_t i = 0; own && i < exclusions->later_count; i++) {
        AUTO_FREE char *other =
            route_destination(exclusions->later[i], entry->source, is_directory);
        if (text_equal(own, other))
            return true;
    }
    return false;
}

enum exclusion exclusions_find_reserved(const struct exclusions *exclusions, const char *target)
{
    if (text_equal(exclusions->marker, target))
        return EXCLUDED_MARKER;
    return exclusions->route->target.scheme == SCHEME_FILE &&
                   strings_contain(&exclusions->job->identity.logs, target)
               ? EXCLUDED_LOG
               : NOT_EXCLUDED;
}

enum exclusion exclusions_find(const struct exclusions *exclusions, const struct entry *entry)
{
    return is_held_back(exclusions, entry) ? EXCLUDED_HELD_BACK
                                           : exclusions_find_reserved(exclusions, entry->target);
}

void exclusions_free(struct exclusions *exclusions)
{
    free(exclusions->later);
    free(exclusions->marker);
}
