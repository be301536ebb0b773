/* Which rows of a sample sheet each task of an array gets. */
#pragma once

#include "plan/plan.h"
#include "plan/tasks/sheet_columns.h"

/* A variable holds a line for each, and Linux limits a variable to 128 KiB. */
#define MOST_ROWS_OF_A_TASK 500

struct task_rows {
    struct sheet_table table;
    const struct column *group; /* NULL: each row is a task */
    size_t total;               /* of tasks, were there no offset */
    size_t count;               /* of tasks after the offset */
    size_t largest;             /* the most rows that one task has */

    size_t *starts; /* with `group`: where each task's rows begin in `order` */
    size_t *order;
};

/* Free it even if this fails. Refuses a sheet that has changed since `tasks` noted it. */
int task_rows_load(struct task_rows *rows, const struct tasks *tasks, struct error *error);
/* The task's row at `place`, which counts from 0. Rows and tasks count from 1; 0 is none. */
size_t task_rows_get(const struct task_rows *rows, uint64_t task, size_t place);
void task_rows_free(struct task_rows *rows);
