/* What a job refuses before its script starts, or when `sstage out` adds a rule. */
#pragma once

#include "job/state/job_plan.h"

/* Compares the task with the others of its array. Call it before the row's rules are added. */
int start_checks_check_array(const struct job_identity *identity, struct job_plan *plan,
                             struct error *error);
/* Once the routes are found. */
int start_checks_check_routes(const struct job_identity *identity, const struct job_plan *plan,
                              struct error *error);
/* On each node, for the transfers that test a destination before the script starts. */
int start_checks_check_node(const struct job_identity *identity, const struct transfer *transfers,
                            size_t count, struct error *error);
/* For a rule that the script adds: as it was declared, and its route. */
int start_checks_check_added(const struct job_identity *identity, struct job_plan *plan,
                             const struct rule *rule, const struct route *route,
                             struct error *error);
