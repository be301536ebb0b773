/* A plan as it is stored: by Slurm while the job is queued, and in the job's directory. */
#pragma once

#include "config/json.h"
#include "plan/plan.h"

/*
 * Format 2 added "delete", "submitted", "shares-directories" and "rows-compared".
 * Format 3 added "spool", "group", "env-lines", "files" and "setup".
 */
#define PLAN_FORMAT 3

struct json_object *plan_to_json(const struct plan *plan);
int plan_from_json(struct json_object *json, struct plan *plan, struct error *error);
