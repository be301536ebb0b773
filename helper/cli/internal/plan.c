/*
 * sstage plan
 * Checks the stage options that sbatch collected, which come on standard input with a NUL after
 * each, and prints the plan. It makes no network call.
 */
#include "cli/commands.h"
#include "cli/plan_checks.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/slurm/directives.h"
#include "common/units.h"
#include "config/site.h"
#include "config/store_config.h"
#include "job/state/plan_codec.h"
#include "plan/options/stage_options.h"
#include "plan/route.h"
#include "plan/rule_text.h"
#include "plan/tasks/tasks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MOST_WARNINGS 5

static int read_options(struct plan *plan, struct error *error)
{
    AUTO_BUFFER struct buffer input = {0};
    if (io_read_all(STDIN_FILENO, 64 * MIB, &input) < 0)
        return error_system(error, "cannot read the options");
    for (size_t at = 0; at < input.length; at += strlen(input.data + at) + 1)
        if (rule_refuse_signature(input.data + at, error) < 0 ||
            stage_options_add(plan, input.data + at, error) < 0)
            return -1;
    return plan_check(plan, error);
}

/* SPANK does not show us sbatch's other options, so they are read again, as well as we can. Returns
 * false if the script, which may hold more, comes on standard input. */
static bool find_sbatch_words(struct strings *words)
{
    AUTO_FREE char *path = text_format("/proc/%d/cmdline", getppid());
    AUTO_BUFFER struct buffer line = {0};
    struct error ignored;
    io_read_file(path, 64 * MIB, &line, &ignored);
    size_t first = strlen(buffer_text(&line)) + 1;
    size_t script = first;
    while (script < line.length && !directives_is_script(line.data + script))
        script += strlen(line.data + script) + 1;
    if (script < line.length)
        directives_read(line.data + script, words, &ignored);
    for (size_t at = first; at < script; at += strlen(line.data + at) + 1)
        strings_add(words, line.data + at);
    return script < line.length || directives_value(words, "wrap", '\0');
}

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

static int review(struct plan *plan, const struct strings *words, const char *tasks,
                  const char *work_dir, struct error *error)
{
    struct known_context known_context = {
        work_dir,
        FIRST_OF(directives_value(words, "export", '\0'), text_from_environment("SBATCH_EXPORT"))};
    if (directives_value(words, "export-file", '\0'))
        known_context.exported = "NONE";
    return review_plan(plan, &known_context, tasks, error);
}

static int check_against_sbatch(struct plan *plan, struct error *error)
{
    AUTO_STRINGS struct strings words = {0};
    bool saw_all = find_sbatch_words(&words);
    const char *array = FIRST_OF(directives_value(&words, "array", 'a'),
                                 text_from_environment("SBATCH_ARRAY_INX"), saw_all ? "" : NULL);
    if (command_check_tasks(plan, array, directives_value(&words, "export", '\0'), error) < 0)
        return -1;
    const struct rule *marker = plan_marker(plan);
    bool has_many_tasks = array && strpbrk(array, ",-");
    if (marker && has_many_tasks && !pattern_varies(marker->path))
        return error_set(error, "every task of the array would write the marker %s; put %%a in it",
                         marker->path);
    if (plan->chdir && (directives_value(&words, "container-image", '\0') ||
                        directives_value(&words, "container-name", '\0')))
        return error_set(error, "the container chooses where the script starts, so --stage-chdir "
                                "would do nothing; put cd \"$STAGE_DIR\" in the script");
    const char *directory = directives_value(&words, "chdir", 'D');
    AUTO_FREE char *here = getcwd(NULL, 0);
    AUTO_FREE char *work_dir = path_absolute(here ? here : "/", directory ? directory : "");
    if (review(plan, &words, array, work_dir, error) < 0)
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

static int print_plan(const struct plan *plan, struct error *error)
{
    AUTO_FREE char *line = plan_codec_pack(plan, error);
    if (line)
        fputs(line, stdout);
    return line ? 0 : -1;
}

int command_plan(int count, char **words)
{
    (void)count, (void)words;
    struct plan plan = {.submitted = (uint64_t)time(NULL)};
    struct error error;
    bool good = read_options(&plan, &error) == 0 && check_against_sbatch(&plan, &error) == 0 &&
                (!names_a_store(&plan) || check_store_configs(&error) == 0) &&
                print_plan(&plan, &error) == 0;
    plan_free(&plan);
    return good ? EXIT_SUCCESS : command_fail(EXIT_USAGE, &error);
}
