/* Turns the rules as they were declared into a new attempt's plan, and checks them. */
#pragma once

#include "job/state/job.h"

/* Expands the declared plan for this process's environment. `directory` need not exist yet. */
int job_prepare(struct job *job, const char *directory, struct error *error);
/* Takes over a stage-out rule, given unexpanded, and appends it. */
int job_add_rule(struct job *job, struct rule *rule, struct error *error);
