/* The part of `sstage report` about jobs that are still on their nodes. */
#pragma once

#include "config/json.h"
#include "slurm/accounting.h"

/* A line for each of up to `most` such jobs, those whose latest push failed first. */
void report_live_print(const struct accounting *accounting, size_t most);
/* Adds the same facts to a job's JSON. */
void report_live_describe(const struct past_job *job, struct json_object *json);
