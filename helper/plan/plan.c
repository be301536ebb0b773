#include "plan/plan.h"

#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/spelling.h"
#include "common/text_set.h"
#include "common/units.h"
#include "plan/location.h"
#include "plan/rule_text.h"
#include "plan/stage_file.h"
#include "plan/tasks/tasks.h"

#include <stdlib.h>
#include <string.h>

#define HEAVIEST_PLAN (64 * MIB)

static const struct {
    const char *name;
    const char *placeholder;
} OPTIONS[] = {
#define LIST_OPTION(name, placeholder, help) {name, placeholder},
    STAGE_OPTIONS(LIST_OPTION)};

bool plan_knows_option(const char *name, bool *takes_value)
{
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
        if (text_equal(name, OPTIONS[i].name)) {
            *takes_value = OPTIONS[i].placeholder != NULL;
            return true;
        }
    return false;
}

const struct rule *plan_marker(const struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        if (plan->rules[i].kind == RULE_DONE)
            return &plan->rules[i];
    return NULL;
}

int plan_add_rule(struct plan *plan, struct rule *rule, struct error *error)
{
    /* As with sbatch's own options, the command line overrides an #SBATCH line. */
    const struct rule *marker = rule->kind == RULE_DONE ? plan_marker(plan) : NULL;
    if (!marker && plan->count == MOST_RULES) {
        rule_free(rule);
        return error_set(error, "a job can have at most %d rules", MOST_RULES);
    }
    if ((plan->weight += rule->weight) > HEAVIEST_PLAN) {
        rule_free(rule);
        return error_set(error, "the alternatives of the job's globs come to more than %s",
                         units_size(HEAVIEST_PLAN).text);
    }
    struct rule *slot =
        marker ? &plan->rules[marker - plan->rules] : ARRAY_APPEND(plan->rules, plan->count);
    rule_free(slot);
    *slot = *rule;
    return 0;
}

static int refuse_unknown(const char *name, struct error *error)
{
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
        spelling_offer(&spelling, OPTIONS[i].name);
    error_set(error, "unknown option --%s", name);
    return spelling_hint(&spelling, error);
}

static int set_report(struct plan *plan, const char *path, struct error *error)
{
    AUTO_FREE char *sample =
        pattern_expand(path, &(struct pattern_values){.placeholders = true}, false, error);
    if (!sample)
        return error_prefix(error, "--stage-report");
    if (!*sample || location_scheme_length(sample))
        return error_set(error, "--stage-report takes the path of a file");
    text_replace(&plan->report, text_copy(path));
    return 0;
}

int plan_add_option(struct plan *plan, const char *option, struct error *error)
{
    const char *equals = strchr(option, '=');
    AUTO_FREE char *name = text_slice(option + 2, strcspn(option + 2, "="));
    bool takes_value;
    if (!plan_knows_option(name, &takes_value))
        return refuse_unknown(name, error);
    if (takes_value != (equals != NULL))
        return error_set(error, "--%s %s value", name, takes_value ? "needs a" : "takes no");
    if (equals && text_equal(name, "stage-file")) {
        AUTO_FREE char *path = path_expand_home(equals + 1);
        return stage_file_add(plan, path, error);
    }
    if (equals && text_equal(name, "stage-tasks"))
        return tasks_declare(plan, equals + 1, error);
    if (equals && text_equal(name, "stage-report"))
        return set_report(plan, equals + 1, error);
    plan->skip_done |= text_equal(name, "stage-skip-done");
    plan->chdir |= text_equal(name, "stage-chdir");
    for (enum rule_kind kind = 0; equals && kind < RULE_KIND_COUNT; kind++) {
        struct rule rule;
        if (text_equal(name, RULE_KIND_NAMES[kind]) &&
            (rule_parse(kind, equals + 1, &rule, error) < 0 ||
             plan_add_rule(plan, &rule, error) < 0))
            return -1;
    }
    return 0;
}

int plan_check(const struct plan *plan, struct error *error)
{
    if (plan->skip_done && !plan_marker(plan))
        return error_set(error, "--stage-skip-done needs a marker: add --stage-done=DEST");
    struct text_set names = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < plan->count; i++) {
        const char *name = rule_option(&plan->rules[i], OPTION_ENV);
        if (name && !text_set_add(&names, name))
            result = error_set(error, "two rules set env=%s", name);
    }
    text_set_free(&names, free);
    return result;
}

int plan_expand(const struct plan *plan, const struct pattern_values *values, struct plan *expanded,
                struct error *error)
{
    *expanded = (struct plan){
        .skip_done = plan->skip_done, .chdir = plan->chdir, .submitted = plan->submitted};
    if (plan->report && !(expanded->report = pattern_expand(plan->report, values, false, error)))
        return error_prefix(error, "--stage-report");
    for (size_t i = 0; i < plan->count; i++) {
        const struct rule *rule = &plan->rules[i];
        if (rule_expand(rule, values, ARRAY_APPEND(expanded->rules, expanded->count), error) < 0)
            return rule_blame(rule, error);
    }
    return 0;
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        rule_free(&plan->rules[i]);
    free(plan->rules);
    free(plan->tasks.path);
    free(plan->report);
    *plan = (struct plan){0};
}
