#include "job/state/job.h"

#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "job/services/credential_broker.h"
#include "job/state/attempt_id.h"
#include "job/state/start_checks.h"
#include "plan/tasks/tasks.h"
#include "rpc/fanout.h"
#include "slurm/query.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool watch(void *context, const struct tally *total)
{
    struct job *job = context;
    if (total) {
        if (job->progress.label)
            progress_show(&job->progress, total);
        journal_flush(&job->journal);
        if (job->fanout)
            fanout_poll(job->fanout, 0);
    }
    return job->should_stop && job->should_stop(job->stop_context);
}

static int answer_at_once(void *job, struct json_object *request, struct json_object *reply,
                          struct error *error)
{
    return space_answer(job, request, reply) &&
           credential_broker_answer(job, request, reply, error);
}

void job_init(struct job *job)
{
    *job = (struct job){.roles.server = SERVER_IDLE,
                        .file_report = STAGE_REPORT_CLOSED,
                        .write_watch = WRITE_WATCH_IDLE};
    journal_init(&job->journal);
    control_init(&job->control);
    job->control.answer_at_once = answer_at_once;
    job->control.quick_context = job;
    space_init(&job->space);
    engine_init(&job->engine, &job->settings, message);
    job->engine.watch = watch;
    job->engine.watch_context = job;
}

struct places job_places(const struct job *job)
{
    return (struct places){job->stage_dir, job->work_dir};
}

static void free_routes(struct job *job)
{
    while (job->route_count > 0)
        route_free(&job->routes[--job->route_count]);
    free(job->routes);
    job->routes = NULL;
}

int job_find_routes(struct job *job, struct error *error)
{
    struct places places = job_places(job);
    free_routes(job);
    for (size_t i = 0; i < job->plan.count; i++) {
        const struct rule *rule = &job->plan.rules[i];
        if (route_init(ARRAY_APPEND(job->routes, job->route_count), rule, &places, error) < 0)
            return rule_blame(rule, error);
    }
    return 0;
}

static struct pattern_values suppose(const struct job *job, const char *assignments)
{
    struct pattern_values values = {.columns = job->values.columns};
    strings_split(&values.overrides, assignments, " ");
    for (size_t i = 0; i < job->values.overrides.count; i++)
        strings_add(&values.overrides, job->values.overrides.items[i]);
    return values;
}

int job_expand_for(const struct job *job, const char *node, struct plan *expanded,
                   struct error *error)
{
    AUTO_FREE char *assignment = text_format("SLURMD_NODENAME=%s", node);
    struct pattern_values values = suppose(job, assignment);
    int result = plan_expand(&job->declared, &values, expanded, error);
    strings_free(&values.overrides);
    return result;
}

bool job_source_depends_on_node(const struct job *job, size_t rule)
{
    struct pattern_values values = suppose(job, "SLURMD_NODENAME=*");
    const struct rule *own = &job->plan.rules[rule];
    struct rule other;
    struct error ignored;
    bool same = rule_expand(&job->declared.rules[rule], &values, &other, &ignored) == 0 &&
                text_equal(own->path, other.path);
    for (size_t id = 0; same && id < OPTION_COUNT; id++)
        for (size_t i = 0; id != OPTION_TO && i < other.values[id].count; i++)
            same &= text_equal(own->values[id].items[i], other.values[id].items[i]);
    rule_free(&other);
    strings_free(&values.overrides);
    return !same;
}

int job_find_nodes(struct job *job, struct error *error)
{
    const char *list = text_from_environment("SLURM_JOB_NODELIST");
    if (!list || text_equal(list, job->node))
        return 0;
    AUTO_STRINGS struct strings names = {0};
    if (query_node_names(list, &names, error) < 0)
        return error_prefix(error, "cannot tell the job's nodes");
    job->leads_from_outside = !strings_contain(&names, job->node);
    strings_add(&job->nodes, job->node);
    for (size_t i = 0; i < names.count; i++)
        if (!text_equal(names.items[i], job->node))
            strings_add(&job->nodes, names.items[i]);
    return 0;
}

bool job_is_leader(const struct job *job)
{
    return job->nodes.count == 0 || text_equal(job->nodes.items[0], job->node);
}

char *job_list_nodes(const struct job *job, const char *separator)
{
    return job->nodes.count ? strings_join(&job->nodes, separator) : text_copy(job->node);
}

/*
 * Expands the rule as another task of the array would, and notes a target that stays the same.
 * Called for each rule in turn.
 */
static void note_if_shared(struct job *job, const struct rule *rule, const struct route *own)
{
    const struct pattern_values *values = &job->values;
    uint64_t tasks = 0;
    bool is_array =
        text_to_number(pattern_variable(values, "SLURM_ARRAY_TASK_COUNT"), &tasks) && tasks > 1;
    bool is_shared = is_array && job->declared.tasks.shares_directories;
    struct pattern_values sibling =
        suppose(job, "SLURM_ARRAY_TASK_ID=x SLURM_JOB_ID=x SLURM_JOBID=x");
    sibling.for_another_row = true;
    struct places places = job_places(job);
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
            strings_add(&job->shared_targets, own_url);
        is_shared |= text_equal(own->target.bucket, route.target.bucket) &&
                     text_equal(own->target.path, route.target.path);
    }
    buffer_add_char(&job->shared_rules, is_shared ? '1' : '0');
    route_free(&route);
    rule_free(&expanded);
    strings_free(&sibling.overrides);
}

bool job_shares_target(const struct job *job, size_t rule)
{
    return rule < job->shared_rules.length && job->shared_rules.data[rule] == '1';
}

static void find_logs(struct job *job)
{
    for (int fd = STDERR_FILENO; fd >= STDOUT_FILENO; fd--) {
        AUTO_FREE char *link = text_format("/proc/self/fd/%d", fd);
        AUTO_FREE char *path = realpath(link, NULL);
        struct stat status;
        if (path && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
            strings_add(&job->logs, path);
    }
}

int job_prepare(struct job *job, const char *directory, struct error *error)
{
    const struct plan *plan = &job->declared;
    job->is_fresh = true;
    attempt_id_set(job);
    job->umask = umask(0);
    umask(job->umask);
    job->directory = text_copy(directory);
    job->stage_dir = job_path(job, JOB_DATA);
    if (!job->work_dir && !(job->work_dir = getcwd(NULL, 0)))
        return error_system(error, "cannot find the working directory");
    find_logs(job);
    if (plan_check(plan, error) < 0 || start_checks_check_array(job, error) < 0 ||
        tasks_apply(&job->declared, &job->values, &job->variables, &job->path_variables, error) <
            0 ||
        plan_expand(plan, &job->values, &job->plan, error) < 0 || job_find_routes(job, error) < 0 ||
        start_checks_check_routes(job, error) < 0)
        return -1;
    for (size_t i = 0; i < plan->count; i++)
        note_if_shared(job, &plan->rules[i], &job->routes[i]);

    const struct route *marker = job_marker(job);
    AUTO_FREE char *url = marker ? location_url(&marker->target, marker->target.path) : NULL;
    if (url && strings_contain(&job->shared_targets, url))
        return error_set(error, "every task of the array would write the marker %s; put %%a in it",
                         url);
    return 0;
}

int job_add_rule(struct job *job, struct rule *rule, struct error *error)
{
    struct places places = job_places(job);
    struct rule expanded;
    struct route route = {0};
    int result = rule_expand(rule, &job->values, &expanded, error);
    if (result == 0)
        result = route_init(&route, &expanded, &places, error);
    if (result == 0)
        result = start_checks_check_added(job, rule, &route, error);
    route_free(&route);
    if (result == 0)
        result = plan_add_rule(&job->plan, &expanded, error);
    if (result < 0) {
        rule_free(&expanded);
        rule_free(rule);
        return -1;
    }
    plan_add_rule(&job->declared, rule, error);
    if (job_find_routes(job, error) < 0)
        return -1;
    note_if_shared(job, &job->declared.rules[job->declared.count - 1],
                   &job->routes[job->route_count - 1]);
    return 0;
}

void job_stop_when(struct job *job, bool (*should_stop)(void *context), void *context)
{
    job->should_stop = should_stop;
    job->stop_context = context;
}

const struct route *job_marker(const struct job *job)
{
    const struct rule *marker = plan_marker(&job->plan);
    return marker ? &job->routes[marker - job->plan.rules] : NULL;
}

char *job_path(const struct job *job, const char *name)
{
    return path_join(job->directory, name);
}

int job_run_transfers(struct job *job, const char *label, struct transfer *transfers, size_t count,
                      struct error *error)
{
    if (start_checks_check_node(job, transfers, count, error) < 0)
        return -1;
    progress_start(&job->progress, job->is_quiet ? NULL : label);
    int result = engine_run(&job->engine, transfers, count, error);
    progress_end(&job->progress);
    stage_report_flush(&job->file_report);
    journal_flush(&job->journal);
    return result;
}

void job_free(struct job *job)
{
    write_watch_stop(job);
    changes_free(&job->changes);
    baselines_free(&job->baselines);
    u64_map_free(&job->copied);
    buffer_free(&job->shared_rules);
    fanout_free(job->fanout);
    space_free(&job->space);
    server_stop(&job->roles.server);
    keyring_stop_refreshing(job->engine.stores.keyring);
    strings_free(&job->leader_environment);
    free(job->leader_log);
    strings_free(&job->nodes);
    plan_free(&job->declared);
    strings_free(&job->values.overrides);
    strings_free(&job->values.columns);
    strings_free(&job->variables);
    strings_free(&job->path_variables);
    stage_report_close(&job->file_report);
    engine_free(&job->engine);
    journal_close(&job->journal);
    free_routes(job);
    plan_free(&job->plan);
    settings_free(&job->settings);
    strings_free(&job->logs);
    strings_free(&job->shared_targets);
    free(job->id);
    free(job->node);
    free(job->directory);
    free(job->stage_dir);
    free(job->work_dir);
}
