#include "job/state/prepare.h"

#include "common/plugin_protocol.h"
#include "job/state/attempt_id.h"
#include "job/state/start_checks.h"
#include "plan/tasks/tasks.h"

#include <stdlib.h>
#include <unistd.h>

/*
 * Expands the rule as another task of the array would, and notes a target that stays the same.
 * Called for each rule in turn.
 */
static void note_if_shared(struct job *job, const struct rule *rule, const struct route *own)
{
    const struct pattern_values *values = &job->plan.values;
    uint64_t tasks = 0;
    bool is_array =
        text_to_number(pattern_variable(values, "SLURM_ARRAY_TASK_COUNT"), &tasks) && tasks > 1;
    bool is_shared = is_array && job->plan.declared.tasks.shares_directories;
    struct pattern_values sibling =
        job_values_with(&job->plan, "SLURM_ARRAY_TASK_ID=x SLURM_JOB_ID=x SLURM_JOBID=x");
    sibling.for_another_row = true;
    struct places places = job_places(&job->identity);
    struct rule expanded = {0};
    struct route route = {0};
    struct error ignored;
    if (is_array && rule->kind != RULE_IN &&
        rule_expand(rule, &sibling, &expanded, &ignored) == 0 &&
        route_init(&route, &expanded, &places, &ignored) == 0) {
        AUTO_FREE char *own_file = route_file_target(own);
        AUTO_FREE char *other_file = route_file_target(&route);
        AUTO_FREE char *own_url = location_url(&own->target, own_file);
        AUTO_FREE char *other_url = location_url(&route.target, other_file);
        if (text_equal(own_url, other_url) && !rule_option(rule, OPTION_OPTIONAL) &&
            !journal_field(&job->journal, FIELD_SCRIPT_STARTED))
            strings_add(&job->plan.shared_targets, own_url);
        is_shared |= text_equal(own->target.bucket, route.target.bucket) &&
                     text_equal(own->target.path, route.target.path);
    }
    buffer_add_char(&job->plan.shared_rules, is_shared ? '1' : '0');
    route_free(&route);
    rule_free(&expanded);
    strings_free(&sibling.overrides);
}

static void find_logs(struct job_identity *identity)
{
    for (int fd = STDERR_FILENO; fd >= STDOUT_FILENO; fd--) {
        AUTO_FREE char *link = text_format("/proc/self/fd/%d", fd);
        AUTO_FREE char *path = realpath(link, NULL);
        struct stat status;
        if (path && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
            strings_add(&identity->logs, path);
    }
}

int job_prepare(struct job *job, const char *directory, struct error *error)
{
    const struct plan *declared = &job->plan.declared;
    job->role = ROLE_LEADER;
    attempt_id_set(&job->identity);
    job->identity.umask = umask(0);
    umask(job->identity.umask);
    job->identity.directory = text_copy(directory);
    job->identity.stage_dir = job_path(&job->identity, JOB_DATA);
    if (!job->identity.work_dir && !(job->identity.work_dir = getcwd(NULL, 0)))
        return error_system(error, "cannot find the working directory");
    find_logs(&job->identity);
    if (plan_check(declared, error) < 0 ||
        start_checks_check_array(&job->identity, &job->plan, error) < 0 ||
        tasks_apply(&job->plan.declared, &job->plan.values, &job->plan.variables,
                    &job->plan.path_variables, error) < 0 ||
        plan_expand(declared, &job->plan.values, &job->plan.expanded, error) < 0 ||
        job_find_routes(&job->identity, &job->plan, error) < 0 ||
        /* `sstage run` has yet to fork its command, and checks after that. */
        (job->identity.has_plugin && job_check_file_systems(job, error) < 0) ||
        start_checks_check_routes(&job->identity, &job->plan, error) < 0)
        return -1;
    for (size_t i = 0; i < declared->count; i++)
        note_if_shared(job, &declared->rules[i], &job->plan.routes[i]);

    const struct route *marker = job_marker(&job->plan);
    AUTO_FREE char *url = marker ? location_url(&marker->target, marker->target.path) : NULL;
    if (url && strings_contain(&job->plan.shared_targets, url))
        return error_set(error, "every task of the array would write the marker %s; put %%a in it",
                         url);
    return 0;
}

int job_add_rule(struct job *job, struct rule *rule, struct error *error)
{
    struct places places = job_places(&job->identity);
    struct rule expanded;
    struct route route = {0};
    int result = rule_expand(rule, &job->plan.values, &expanded, error);
    if (result == 0)
        result = route_init(&route, &expanded, &places, error);
    if (result == 0)
        result = start_checks_check_added(&job->identity, &job->plan, rule, &route, error);
    route_free(&route);
    if (result == 0)
        result = plan_add_rule(&job->plan.expanded, &expanded, error);
    if (result < 0) {
        rule_free(&expanded);
        rule_free(rule);
        return -1;
    }
    plan_add_rule(&job->plan.declared, rule, error);
    if (job_find_routes(&job->identity, &job->plan, error) < 0)
        return -1;
    note_if_shared(job, &job->plan.declared.rules[job->plan.declared.count - 1],
                   &job->plan.routes[job->plan.count - 1]);
    return 0;
}
