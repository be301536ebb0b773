#include "plan/plan.h"

#include "common/text_set.h"
#include "common/units.h"

#include <stdlib.h>
#include <string.h>

#define HEAVIEST_PLAN (64 * MIB)

bool plan_has_option(const struct plan *plan, enum rule_option_id id)
{
    for (size_t i = 0; i < plan->count; i++)
        if (rule_option(&plan->rules[i], id))
            return true;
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
    strings_append(&expanded->env_lines, &plan->env_lines);
    if (plan->report && !(expanded->report = pattern_expand(plan->report, values, false, error)))
        return error_prefix(error, "--stage-report");
    if (plan->spool && !(expanded->spool = pattern_expand(plan->spool, values, false, error)))
        return error_prefix(error, "the spool");
    for (size_t i = 0; i < plan->count; i++) {
        const struct rule *rule = &plan->rules[i];
        if (rule_expand(rule, values, ARRAY_APPEND(expanded->rules, expanded->count), error) < 0)
            return rule_blame(rule, error);
    }
    return 0;
}

char *plan_env_value(const struct plan *plan, const char *lines, char *const *local_paths)
{
    struct buffer value = {0};
    while (*lines) {
        size_t digits = strspn(lines, DIGITS);
        size_t rule = digits ? strtoul(lines, NULL, 10) : plan->count;
        buffer_add_text(&value, rule < plan->count ? local_paths[rule] : "\n");
        lines += digits ?: 1;
    }
    return buffer_take(&value);
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        rule_free(&plan->rules[i]);
    free(plan->rules);
    free(plan->tasks.path);
    free(plan->tasks.group);
    strings_free(&plan->env_lines);
    free(plan->report);
    free(plan->spool);
    *plan = (struct plan){0};
}
