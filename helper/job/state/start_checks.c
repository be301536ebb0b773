#include "job/state/start_checks.h"

#include "common/path.h"
#include "job/state/mount_record.h"
#include "job/state/parent_job.h"
#include "job/state/work_dir.h"
#include "plan/checks/mount_clashes.h"
#include "plan/checks/protected_paths.h"
#include "plan/checks/task_clashes.h"

static int compare_tasks(const struct job_identity *identity, struct job_plan *plan,
                         const struct plan *rules, bool refuses_marker, struct error *error)
{
    struct array array;
    struct prediction prediction = {0};
    struct task_clashes overlap = {0};
    array_of_job(&array, &plan->values);
    array.is_exact &= refuses_marker;
    struct known_context known_context = {identity->work_dir, .values = &plan->values};
    bool good =
        array.count < 2 || (prediction_init(&prediction, rules, &known_context, error) == 0 &&
                            task_clashes_check(&prediction, &array, &overlap, error) == 0);
    plan->declared.tasks.shares_directories |=
        rules->tasks.path && (overlap.shares_directories || !good);
    prediction_free(&prediction);
    array_free(&array);
    return good ? 0 : -1;
}

int start_checks_check_array(const struct job_identity *identity, struct job_plan *plan,
                             struct error *error)
{
    const struct plan *declared = &plan->declared;
    bool deletes_all = false;
    for (size_t i = 0; i < declared->count; i++)
        deletes_all |= rule_deletion(&declared->rules[i]) == DELETE_ALL;
    bool is_due = declared->tasks.path ? !declared->tasks.rows_compared : deletes_all;
    return is_due ? compare_tasks(identity, plan, declared, true, error) : 0;
}

/* `sstage run` ends before a job around it does, so it may use that job's $STAGE_DIR. */
static int check_path(const struct job_identity *identity, const char *path, bool is_written,
                      struct error *error)
{
    if (work_dir_check_path(identity, path, error) < 0)
        return -1;
    return identity->has_plugin && is_written ? parent_job_check_path(path, error) : 0;
}

static int check_route(const struct job_identity *identity, const struct route *route,
                       bool is_added, struct error *error)
{
    const struct location *remote = route_remote(route);
    struct places places = job_places(identity);
    bool is_written = route->rule->kind != RULE_IN && !is_added;
    if ((remote->scheme == SCHEME_FILE &&
         check_path(identity, remote->path, is_written, error) < 0) ||
        protected_check(route, &places, error) < 0)
        return rule_blame(route->rule, error);
    return 0;
}

int start_checks_check_routes(const struct job_identity *identity, const struct job_plan *plan,
                              struct error *error)
{
    if (identity->has_plugin && parent_job_check_work_dir(identity->work_dir, error) < 0)
        return -1;
    for (size_t i = 0; i < plan->count; i++)
        if (check_route(identity, &plan->routes[i], false, error) < 0)
            return -1;
    AUTO_FREE char *report =
        plan->expanded.report ? path_absolute(identity->work_dir, plan->expanded.report) : NULL;
    return report && check_path(identity, report, true, error) < 0
               ? error_prefix(error, "--stage-report")
               : 0;
}

int start_checks_check_node(const struct job_identity *identity, const struct transfer *transfers,
                            size_t count, struct error *error)
{
    for (size_t i = 0; !job_is_leader_node(identity) && i < count; i++) {
        const struct route *route = transfers[i].route;
        if (transfers[i].mode == TRANSFER_CHECK && route->rule->kind == RULE_OUT &&
            check_route(identity, route, false, error) < 0)
            return -1;
    }
    return 0;
}

int start_checks_check_added(const struct job_identity *identity, struct job_plan *plan,
                             const struct rule *rule, const struct route *route,
                             struct error *error)
{
    if (check_route(identity, route, true, error) < 0)
        return -1;
    AUTO_STRINGS struct strings points = {0};
    mount_record_list(identity, &points);
    for (size_t i = 0; i < points.count; i++)
        if (mount_clashes_check(points.items[i], route, error) < 0)
            return -1;
    bool deletes_all = rule_deletion(rule) == DELETE_ALL;
    struct plan declared = plan->declared;
    if (!deletes_all && (!declared.tasks.path || declared.tasks.shares_directories))
        return 0;
    AUTO_FREE struct rule *rules = memory_new((declared.count + 1) * sizeof(*rules));
    /* The rules that passed before are here only for the places that they name. */
    for (size_t i = 0; i < declared.count; i++) {
        rules[i] = declared.rules[i];
        rules[i].values[OPTION_DELETE] = (struct strings){0};
    }
    rules[declared.count++] = *rule;
    declared.rules = rules;
    return compare_tasks(identity, plan, &declared, false, error) < 0 && deletes_all ? -1 : 0;
}
