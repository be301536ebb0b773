#include "job/state/due.h"

bool due_by_when(const struct rule *rule, bool failing)
{
    enum when when = rule_when(rule);
    return rule->kind == RULE_OUT && (when == WHEN_ALWAYS || (when == WHEN_FAILURE) == failing);
}

bool due_is_pending(const struct job_plan *plan, struct journal *journal, size_t rule)
{
    bool failed = journal_field(journal, FIELD_VERDICT) != VERDICT_SUCCESS;
    return due_by_when(&plan->expanded.rules[rule], failed) &&
           !journal_get(journal, TABLE_RULES, rule);
}

size_t due_first_pending(const struct job_plan *plan, struct journal *journal)
{
    size_t rule = 0;
    while (rule < plan->count && !due_is_pending(plan, journal, rule))
        rule++;
    return rule;
}
