/* The routes that a job will have, as far as they can be told before it starts. */
#pragma once

#include "plan/plan.h"
#include "plan/route.h"
#include "plan/tasks/task_rows.h"

/* What is known of the job. */
struct known_context {
    const char *work_dir;
    const char *exported;                /* as given to --export, or NULL */
    const struct pattern_values *values; /* of a task that has started; NULL at submission */
    bool may_follow_job;                 /* which may write the files that this one reads */
};

/* A rule of the plan, or a dsub column that stands for one. */
struct prediction_rule {
    const struct rule *declared; /* NULL for a column */
    enum rule_kind kind;
    size_t *columns;
    size_t column_count;
    bool reads_row;
    struct strings overrides;
    bool reads_number; /* of the row */
    size_t place;      /* among a task's rows: with group=, a rule may be here once for each */
};

struct prediction {
    const struct plan *plan;
    struct known_context known_context;
    struct task_rows rows;
    struct prediction_rule *rules;
    size_t count;
};

/* One rule for one task. Its glob and filters are cut short, so they select nothing in earnest. */
struct predicted_route {
    const struct prediction_rule *origin;
    size_t number; /* of that rule in the prediction */
    struct rule rule;
    struct route route;
    bool is_vague;        /* it holds a value that only the job will know */
    bool depends_on_node; /* which two tasks may or may not share */
};

/* The routes that one task has, in the order of the rules. */
struct predicted_task {
    struct predicted_route *routes;
    size_t count;
};

#define AUTO_PREDICTED_TASK __attribute__((cleanup(predicted_task_free)))

/* Free the prediction even if this fails. */
int prediction_init(struct prediction *prediction, const struct plan *plan,
                    const struct known_context *known_context, struct error *error);
/* The row that the rule reads in this task, or 0. */
size_t prediction_row(const struct prediction *prediction, size_t rule, uint64_t task);
/* False if the task has no such route, or would fail over it. Free the route in any case. */
bool prediction_route(const struct prediction *prediction, size_t rule, uint64_t task,
                      struct predicted_route *predicted_route);
struct predicted_task prediction_task(const struct prediction *prediction, uint64_t task);
/* spooled_rules_selection() of the task's input; 0 for an output, or if it cannot be told. */
uint64_t prediction_selection(const struct prediction *prediction, size_t rule, uint64_t task);
/* One of Slurm's variables that the rule reads and that differs between jobs, or NULL. */
char *prediction_job_variable(const struct prediction *prediction, size_t rule);
/* Whether a predicted path holds nothing that only the job will know. */
bool prediction_is_certain(const char *path);
/* Whether a predicted path holds %N. */
bool prediction_names_node(const char *path);
/* `path` on the remote side, with its unknown values spelt as patterns. */
char *prediction_show(const struct location *location, const char *path);
/* Puts the name of the rule or column before the error. Returns -1. */
int prediction_blame(const struct prediction *prediction, size_t rule, struct error *error);
void predicted_route_free(struct predicted_route *predicted_route);
void predicted_task_free(struct predicted_task *predicted_task);
void prediction_free(struct prediction *prediction);
