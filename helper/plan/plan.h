/* All the stage options of one job. */
#pragma once

#include "plan/rule.h"

#define MOST_RULES 10000

struct tasks {
    char *path; /* NULL: no sample sheet */
    uint64_t offset;
    uint64_t fingerprint;
    size_t position;         /* among the rules, for those that the sheet adds */
    bool shares_directories; /* two rows send a rule's outputs to one directory */
    bool rows_compared;      /* in full at submission, so that no task has to */
    char *group;             /* the column whose values are the tasks; NULL: each row is one */
};

struct plan {
    struct rule *rules; /* in their declared order */
    size_t count;
    bool skip_done;
    bool chdir;
    struct tasks tasks;
    char *report;
    char *spool;        /* with --via, the task's directory there; a pattern until it is expanded */
    uint64_t submitted; /* seconds since the epoch; 0 if unknown */
    size_t weight;      /* of all the rules that were added */
    /* NAME=LINES for an env= whose rule was copied or dropped. A line is a rule's index or empty.
     */
    struct strings env_lines;
};

/* Takes the rule over. */
int plan_add_rule(struct plan *plan, struct rule *rule, struct error *error);
/* Checks the options against each other. */
int plan_check(const struct plan *plan, struct error *error);
int plan_expand(const struct plan *plan, const struct pattern_values *values, struct plan *expanded,
                struct error *error);
bool plan_has_option(const struct plan *plan, enum rule_option_id id);
/* Turns the LINES of `env_lines` into paths, given one for each rule. */
char *plan_env_value(const struct plan *plan, const char *lines, char *const *local_paths);
const struct rule *plan_marker(const struct plan *plan);
void plan_free(struct plan *plan);
