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

struct push {
    const bool *chosen; /* for each rule */
    bool may_be_absent;
    uint64_t snapshot; /* 0 to read the files as they are now */
    size_t first_held; /* this rule replaces nothing, and later ones send only their logs */
    bool is_background;
    bool is_quiet;
    bool is_periodic;
};

/* Sends rules in order while the script runs, and stops at a failure. */
int sequence_push(struct job *job, const struct push *push, struct error *error);
