/* What a job refuses before its script starts, or when `sstage out` adds a rule. */
#pragma once

#include "job/state/job.h"

/* Compares the task with the others of its array. Call it before the row's rules are added. */
int start_checks_check_array(struct job *job, struct error *error);
/* Once the routes are found. */
int start_checks_check_routes(const struct job *job, struct error *error);
/* On each node, for the transfers that test a destination before the script starts. */
int start_checks_check_node(const struct job *job, const struct transfer *transfers, size_t count,
                            struct error *error);
/* For a rule that the script adds: as it was declared, and its route. */
int start_checks_check_added(struct job *job, const struct rule *rule, const struct route *route,
                             struct error *error);
