/* The part of `sstage report` about the three jobs of `sstage submit --via`. */
#pragma once

#include "config/json.h"
#include "slurm/accounting.h"

#define REPORT_VIA_HEADINGS "  FETCHING DELIVERING"

/* A row's cells below those headings; "" for any other job. */
char *report_via_cells(const struct figures *figures);
/* For each of up to `most` failed tasks, a line that names the job whose log says why. */
void report_via_print_failures(const struct accounting *accounting, size_t most);
/* The jobs' spool, if anything may wait there and this node has its file system; else NULL. */
char *report_via_find_spool(const struct accounting *accounting);
/* `id` is the delivering job's. */
void report_via_print_recovery(const struct accounting *accounting, const char *spool,
                               const char *id);
/* Adds the same facts to a job's JSON. */
void report_via_describe(const struct past_job *job, const char *spool, struct json_object *json);
