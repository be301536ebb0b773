#include "cli/plan_checks.h"

#include "common/message.h"
#include "common/path.h"
#include "job/state/parent_job.h"
#include "plan/checks/input_lists.h"
#include "plan/checks/mount_clashes.h"
#include "plan/checks/protected_paths.h"
#include "plan/checks/round_trip.h"
#include "plan/checks/rule_clashes.h"
#include "plan/checks/task_clashes.h"

#include <stdlib.h>

static int check_clashes(const struct clash_candidate *candidates, size_t count,
                         struct error *error)
{
    AUTO_STRINGS struct strings warnings = {0};
    if (mount_clashes_check_all(candidates, count, error) < 0 ||
        rule_clashes_check(candidates, count, &warnings, error) < 0)
        return -1;
    for (size_t i = 0; i < warnings.count; i++)
        message("%s", warnings.items[i]);
    return 0;
}

int review_routes(const struct route *routes, size_t count, struct error *error)
{
    AUTO_FREE struct clash_candidate *candidates = memory_new(count * sizeof(*candidates));
    for (size_t i = 0; i < count; i++)
        candidates[i].route = &routes[i];
    return check_clashes(candidates, count, error);
}

static int check_place(const struct prediction *prediction,
                       const struct predicted_route *predicted_route, struct error *error)
{
    const struct location *remote = route_remote(&predicted_route->route);
    struct places places = {NULL, prediction->known_context.work_dir};
    if ((remote->scheme == SCHEME_FILE && parent_job_check_path(remote->path, error) < 0) ||
        (!predicted_route->is_vague &&
         protected_check(&predicted_route->route, &places, error) < 0))
        return prediction_blame(prediction, predicted_route->number, error);
    return 0;
}

static void mention_delete(const struct clash_candidate *routes, size_t count)
{
    AUTO_FREE size_t *inputs = NULL;
    size_t input_count = 0;
    for (size_t i = 0; i < count; i++)
        if (routes[i].route->rule->kind == RULE_IN &&
            !rule_option(routes[i].route->rule, OPTION_MOUNT))
            *ARRAY_APPEND(inputs, input_count) = i;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; routes[i].route->rule->kind == RULE_OUT && j < input_count; j++) {
            const char *tree = round_trip_tree(routes[inputs[j]].route, routes[i].route, "/");
            if (!tree)
                continue;
            AUTO_FREE char *shown = prediction_show(&(struct location){SCHEME_FILE}, tree);
            message("note: %s goes back to where it came from; if the script removes files from "
                    "it, add 'delete' or 'delete=no' to its --stage-out",
                    shown);
            return;
        }
}

/* Rules that clash do so in nearly every row, and stage-out finds the rest. */
static int review_task(const struct prediction *prediction, uint64_t task, struct error *error)
{
    AUTO_PREDICTED_TASK struct predicted_task all = prediction_task(prediction, task);
    AUTO_FREE struct clash_candidate *known = memory_new(all.count * sizeof(*known));
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++) {
        const struct predicted_route *predicted = &all.routes[i];
        if (check_place(prediction, predicted, error) < 0)
            return -1;
        if (!predicted->is_vague)
            known[count++] = (struct clash_candidate){
                &predicted->route,
                !predicted->origin->declared && !predicted->route.selection.must_be_directory};
    }
    if (check_clashes(known, count, error) < 0)
        return -1;
    mention_delete(known, count);
    return 0;
}

/* It looks at the file system for each row, which only delete=all is worth. */
static int review_rows(const struct prediction *prediction, const struct array *array,
                       struct error *error)
{
    for (size_t i = 0; i < prediction->count; i++) {
        const struct prediction_rule *rule = &prediction->rules[i];
        if (!rule->reads_row || !rule->declared || rule_deletion(rule->declared) != DELETE_ALL)
            continue;
        for (size_t n = 0; n < array->count; n++) {
            struct predicted_route predicted_route;
            bool is_refused = prediction_route(prediction, i, array->tasks[n], &predicted_route) &&
                              check_place(prediction, &predicted_route, error) < 0;
            predicted_route_free(&predicted_route);
            if (is_refused)
                return error_prefix(error, "row %zu of %s",
                                    prediction_row(prediction, i, array->tasks[n]),
                                    prediction->plan->tasks.path);
        }
    }
    return 0;
}

static int review_own_paths(const struct plan *plan, const char *work_dir, struct error *error)
{
    if (parent_job_check_work_dir(work_dir, error) < 0)
        return -1;
    if (plan->tasks.path && parent_job_check_path(plan->tasks.path, error) < 0)
        return error_prefix(error, "--stage-tasks");
    AUTO_FREE char *report = plan->report ? path_absolute(work_dir, plan->report) : NULL;
    return report && parent_job_check_path(report, error) < 0
               ? error_prefix(error, "--stage-report")
               : 0;
}

int review_plan(struct plan *plan, const struct known_context *known_context, const char *tasks,
                struct error *error)
{
    struct array array;
    array_parse(&array, tasks);
    struct prediction prediction = {0};
    struct task_clashes clashes = {0};
    bool good = review_own_paths(plan, known_context->work_dir, error) == 0 &&
                prediction_init(&prediction, plan, known_context, error) == 0 &&
                review_rows(&prediction, &array, error) == 0 &&
                input_lists_check(&prediction, &array, error) == 0 &&
                task_clashes_check(&prediction, &array, &clashes, error) == 0 &&
                review_task(&prediction, array.count ? array.tasks[0] : 1, error) == 0;
    plan->tasks.shares_directories = plan->tasks.path && clashes.shares_directories;
    plan->tasks.rows_compared = plan->tasks.path && clashes.is_complete;
    prediction_free(&prediction);
    array_free(&array);
    return good ? 0 : -1;
}
