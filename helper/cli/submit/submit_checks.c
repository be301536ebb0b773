#include "cli/submit/submit_checks.h"

#include "cli/commands.h"
#include "cli/plan_checks.h"
#include "common/message.h"
#include "common/path.h"
#include "config/site.h"
#include "config/store_config.h"
#include "plan/options/stage_options.h"
#include "plan/route.h"
#include "plan/rule_text.h"
#include "plan/tasks/tasks.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#define MOST_WARNINGS 5

static void warn_if_missing(const struct rule *rule, const char *work_dir, size_t *missing)
{
    if (rule->kind != RULE_IN || rule_option(rule, OPTION_OPTIONAL) || pattern_varies(rule->path))
        return;
    struct rule expanded;
    struct route route = {0};
    struct error ignored;
    if (rule_expand(rule, &(struct pattern_values){.placeholders = true}, &expanded, &ignored) ==
            0 &&
        route_init(&route, &expanded, &(struct places){"/", work_dir}, &ignored) == 0 &&
        route.source.scheme == SCHEME_FILE && access(route.source.path, F_OK) < 0 &&
        ++*missing <= MOST_WARNINGS)
        message("warning: %s does not exist; the job fails unless it does by then",
                route.source.path);
    route_free(&route);
    rule_free(&expanded);
}

/* Only the job can tell a file from a directory, so this goes by the name. */
static void warn_if_shared(const struct rule *rule)
{
    const char *to = FIRST_OF(rule_option(rule, OPTION_TO), "");
    const char *name = path_name(rule->path);
    const char *dot = strrchr(name, '.');
    bool is_one_file =
        rule_option(rule, OPTION_PACK) || (dot && dot > name && !glob_first_wildcard(rule->path));
    if (rule->kind == RULE_OUT && is_one_file && !rule_option(rule, OPTION_OPTIONAL) &&
        !pattern_varies(rule->path) && !pattern_varies(to))
        message("warning: if %s is one file, every task of the array would write the same one, and "
                "fail; put %%a in to=",
                rule->path);
}

int command_check_tasks(const struct plan *plan, const char *array, const char *exported,
                        struct error *error)
{
    AUTO_STRINGS struct strings remarks = {0};
    if (tasks_check(plan, array, exported, &remarks, error) < 0)
        return -1;
    for (size_t i = 0; i < remarks.count; i++)
        message("%s", remarks.items[i]);
    return 0;
}

static int check_against_sbatch(struct plan *plan, const struct sbatch_call *call,
                                struct error *error)
{
    bool saw_all = call->script.data != NULL;
    const char *array = FIRST_OF(sbatch_call_value(call, "array"), saw_all ? "" : NULL);
    const char *exported = sbatch_call_value(call, "export");
    if (command_check_tasks(plan, array, exported, error) < 0)
        return -1;
    const struct rule *marker = plan_marker(plan);
    bool has_many_tasks = array && strpbrk(array, ",-");
    if (marker && has_many_tasks && !pattern_varies(marker->path))
        return error_set(error, "every task of the array would write the marker %s; put %%a in it",
                         marker->path);
    if (plan->chdir &&
        (sbatch_call_value(call, "container-image") || sbatch_call_value(call, "container-name")))
        return error_set(error, "the container chooses where the script starts, so --stage-chdir "
                                "would do nothing; put cd \"$STAGE_DIR\" in the script");
    AUTO_FREE char *work_dir = sbatch_call_work_dir(call);
    struct known_context known_context = {
        work_dir, sbatch_call_value(call, "export-file") ? "NONE" : exported,
        .may_follow_job = !saw_all || sbatch_call_value(call, "dependency")};
    if (review_plan(plan, &known_context, array, error) < 0)
        return -1;
    /* A script that we could not read may give the tasks other variables or another directory. */
    plan->tasks.rows_compared &= saw_all;
    size_t missing = 0;
    for (size_t i = 0; i < plan->count; i++) {
        warn_if_missing(&plan->rules[i], work_dir, &missing);
        if (has_many_tasks)
            warn_if_shared(&plan->rules[i]);
    }
    if (missing > MOST_WARNINGS)
        message("warning: and %zu more like these", missing - MOST_WARNINGS);
    return 0;
}

static bool names_a_store(const struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        if (strstr(plan->rules[i].path, "://") ||
            strstr(FIRST_OF(rule_option(&plan->rules[i], OPTION_TO), ""), "://"))
            return true;
    return false;
}

/* A mistake in a stage.yaml would otherwise show only after the wait in the queue. */
static int check_store_configs(struct error *error)
{
    struct settings settings;
    struct store_config site = {0};
    struct store_config user = {0};
    site_load_settings(&settings, error);
    /* The site may keep its file on the compute nodes alone. */
    const char *named = settings.text[SETTING_CONFIG];
    bool is_elsewhere = named && access(named, F_OK) < 0;
    bool good = (is_elsewhere || store_config_load_site(&site, &settings, error) == 0) &&
                store_config_load_user(&user, error) == 0;
    store_config_free(&site);
    store_config_free(&user);
    settings_free(&settings);
    return good ? 0 : -1;
}

int submit_checks_make_plan(struct plan *plan, const struct strings *options,
                            const struct sbatch_call *call, struct error *error)
{
    plan->submitted = (uint64_t)time(NULL);
    for (size_t i = 0; i < options->count; i++)
        if (rule_refuse_signature(options->items[i], error) < 0 ||
            stage_options_add(plan, options->items[i], error) < 0)
            return -1;
    if (plan_check(plan, error) < 0 || check_against_sbatch(plan, call, error) < 0)
        return -1;
    return names_a_store(plan) ? check_store_configs(error) : 0;
}
