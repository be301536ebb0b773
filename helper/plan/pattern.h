/* Expands ~, Slurm's %-patterns and $VARIABLES in the text of a rule. */
#pragma once

#include "common/error.h"
#include "common/text.h"

#define COLUMN_PREFIX "STAGE_"
/* Followed by a row's number, '_' and a column, it names one cell of a task with several rows. */
#define ROW_PREFIX "SSTAGE_"
/* Starts a value that stands in for one not yet known. Substitutions leave it whole. */
#define UNKNOWN_MARK "_sstage-"

struct pattern_values {
    /* NAME=VALUE pairs that stand before the environment. %j and its kin read Slurm's names. */
    struct strings overrides;
    /* Checks syntax alone: every value is "1". */
    bool placeholders;
    struct strings *mentioned; /* if set, receives the name of each variable */
    /*
     * NAME=VALUE for the task's row of a sample sheet, or only NAME if its rows differ. They match
     * in any case, also after STAGE_.
     */
    struct strings columns;
    bool for_another_row; /* whose values are unknown, but differ */
};

/* With `as_glob`, values are escaped so that they stay literal. */
char *pattern_expand(const char *text, const struct pattern_values *values, bool as_glob,
                     struct error *error);
/* Puts `prefix` before each variable that is among `names`. */
char *pattern_rename(const char *text, const struct strings *names, const char *prefix);
/* The variable without ROW_PREFIX and the row. */
const char *pattern_without_row(const char *variable);
/* The value of a variable, or NULL. */
const char *pattern_variable(const struct pattern_values *values, const char *name);
/* The column that a variable would stand for. */
const char *pattern_column_name(const char *variable);
/* Whether the text could expand differently from job to job. */
bool pattern_varies(const char *text);
