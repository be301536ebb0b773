/* The order of stage-out: rule by rule, what a failure withholds, and the marker last. */
#pragma once

#include "job/state/job.h"

/* Delivers what is pending, and reports each rule. Fails unless all that was due has landed. */
int sequence_finish(struct job *job);
/*
 * For one node of several, which cannot wait for the others: sends its part of the first pending
 * rule, which stays pending. Only if none is left does it finish.
 */
int sequence_go_on_alone(struct job *job);
/* Sends the `chosen` rules now, in order, while the script runs, and stops at a failure. */
int sequence_push(struct job *job, const bool *chosen, bool may_be_absent, struct error *error);
