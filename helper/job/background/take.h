/* Takes this node's snapshot of one rule. */
#pragma once

#include "job/state/job.h"

#include <limits.h>

struct take {
    uint64_t snapshot;
    size_t rule;
    bool is_periodic; /* files that are being written are then left out, except for logs */
    double quiet;     /* seconds without a change, after which a save is taken to be over */
    uint64_t earlier; /* a snapshot to compare the names with, or 0 */
};

/* What was found. It is summed over the nodes. */
enum {
    SEEN_SOURCE = 1,
    SEEN_NEWS = 2,       /* a change other than the growth of an open log */
    SEEN_LOGS = 4,       /* such growth */
    SEEN_UNFINISHED = 8, /* a file that is being written */
    SEEN_RECENT = 16,    /* a change within the quiet time */
    SEEN_FEWER = 32,     /* the earlier snapshot holds a file that is gone */
};

struct take_result {
    unsigned seen;
    char unfinished[PATH_MAX]; /* the name of one such file */
};

int take_here(struct job *job, const struct take *take, struct take_result *result,
              struct error *error);
/* Whether names have come or gone in a rule that deletes; `by_content`: or any file but a log has
 * changed. */
bool take_is_outdated(struct job *job, uint64_t snapshot, size_t rule, bool by_content);
/* The rule needs no push until it changes. */
void take_settle(struct job *job, uint64_t snapshot, size_t rule);
