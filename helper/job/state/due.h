/* Which stage-out rules are due, by their when= and the script's result. */
#pragma once

#include "job/state/job.h"

bool due_by_when(const struct rule *rule, bool failing);
/* Whether the rule is due, and has not landed, after the script's ending as the journal has it. */
bool due_is_pending(const struct job_plan *plan, struct journal *journal, size_t rule);
/* The number of rules if none is. */
size_t due_first_pending(const struct job_plan *plan, struct journal *journal);
