/* The routes that a job will have, as far as they can be told before it starts. */
#pragma once

#include "plan/plan.h"
#include "plan/route.h"
#include "plan/tasks/sheet_columns.h"

/* What is known of the job. */
struct outlook {
    const char *work_dir;
    const char *exported;                /* as given to --export, or NULL */
    const struct pattern_values *values; /* of a task that has started; NULL at submission */
};

/* A rule of the plan, or a dsub column that stands for one. */
struct forecast_rule {
    const struct rule *declared; /* NULL for a column */
    enum rule_kind kind;
    size_t *columns;
    size_t column_count;
    bool reads_row;
    struct strings overrides;
};

struct forecast {
    const struct plan *plan;
    struct outlook outlook;
    struct sheet_table table;
    struct forecast_rule *rules;
    size_t count;
};

/* One rule for one task. Its glob and filters are cut short, so they select nothing in earnest. */
struct prospect {
    const struct forecast_rule *origin;
    struct rule rule;
    struct route route;
    bool is_vague;        /* it holds a value that only the job will know */
    bool depends_on_node; /* which two tasks may or may not share */
};

/* Free the forecast even if this fails. */
int forecast_init(struct forecast *forecast, const struct plan *plan, const struct outlook *outlook,
                  struct error *error);
/* False if the task has no such route, or would fail over it. Free the prospect in any case. */
bool forecast_route(const struct forecast *forecast, size_t rule, uint64_t task,
                    struct prospect *prospect);
/* `path` on the remote side, with its unknown values spelt as patterns. */
char *forecast_show(const struct location *location, const char *path);
/* Puts the name of the rule or column before the error. Returns -1. */
int forecast_blame(const struct forecast *forecast, size_t rule, struct error *error);
void prospect_free(struct prospect *prospect);
void forecast_free(struct forecast *forecast);
