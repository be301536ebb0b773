/* What the rules that name columns come to for one task: none, one, or one for each of its rows. */
#pragma once

#include "plan/tasks/array.h"
#include "plan/tasks/task_rows.h"

/* Refuses now what row_rules_apply() would in one of the array's tasks. */
int row_rules_check(const struct plan *plan, const struct task_rows *rows,
                    const struct array *array, struct error *error);
/* Replaces the plan's rules, and adds to `values` the cells that the new ones name. */
int row_rules_apply(struct plan *plan, const struct task_rows *rows, uint64_t task,
                    struct pattern_values *values, struct error *error);
