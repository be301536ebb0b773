/* The order of stage-out: which rules are due, what a failure withholds, and the marker last. */
#pragma once

#include "job/state/job.h"

/* Whether the rule is due, and has not landed, after the script's ending as the journal has it. */
bool sequence_is_pending(struct job *job, size_t rule);
/* The number of rules if none is. */
size_t sequence_first_pending(struct job *job);
/* Delivers what is pending, and reports each rule. Fails unless all that was due has landed. */
int sequence_finish(struct job *job);
/*
 * For one node of several, which cannot wait for the others: sends its part of the first pending
 * rule, which stays pending. Only if none is left does it finish.
 */
int sequence_go_on_alone(struct job *job);
/* Sends the `chosen` rules now, in order, while the script runs, and stops at a failure. */
int sequence_push(struct job *job, const bool *chosen, bool may_be_absent, struct error *error);
