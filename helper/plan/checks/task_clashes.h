/* Compares the destinations of an array's tasks, in time linear in tasks and rules. */
#pragma once

#include "plan/checks/prediction.h"
#include "plan/tasks/array.h"

struct task_clashes {
    bool shares_directories; /* or it cannot be told */
    bool is_complete;        /* the tasks could learn no more by comparing again */
};

/*
 * At submission, refuses two rows with one marker or one file, and delete=all where another task
 * writes. In a task that has started, which is the array's first, refuses only its own marker or
 * delete=all: the shell may have put the task's number into a rule, which then looks shared.
 */
int task_clashes_check(const struct prediction *prediction, const struct array *array,
                       struct task_clashes *clashes, struct error *error);
