/* --stage-tasks: gives each task of an array its rows of a sample sheet. */
#pragma once

#include "plan/plan.h"

/* Reads "FILE[,group=COLUMN][,offset=N]", and notes what the sheet is now. */
int tasks_declare(struct plan *plan, const char *value, struct error *error);
/*
 * Before anything runs. `array` is as given to --array: "" if there is none, NULL if we cannot
 * tell. `exported` is as given to --export, or NULL. `remarks` receives what is worth telling.
 */
int tasks_check(const struct plan *plan, const char *array, const char *exported,
                struct strings *remarks, struct error *error);
/*
 * At the start of a task: adds its rows to `values`, and fits the plan's rules to them.
 * `variables` receives NAME=VALUE for the script, and `paths` NAME=PATH within $STAGE_DIR.
 */
int tasks_apply(struct plan *plan, struct pattern_values *values, struct strings *variables,
                struct strings *paths, struct error *error);
