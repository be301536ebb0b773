/* Gives a task that starts its rows of the sample sheet. */
#pragma once

#include "plan/tasks/task_rows.h"

/* Refuses cells that no variable could hold. */
int task_start_check(const struct task_rows *rows, uint64_t task, struct error *error);
/* As tasks_apply(), for a task that has rows. */
int task_start(struct plan *plan, const struct task_rows *rows, uint64_t task,
               struct pattern_values *values, struct strings *variables, struct strings *paths,
               struct error *error);
