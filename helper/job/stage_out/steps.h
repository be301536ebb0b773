/*
 * The steps of stage-out that every node takes at the leader's request. Each request holds all
 * that the step needs, so an agent that was started again can go on from any of them.
 */
#pragma once

#include "job/changes/decision.h"
#include "job/nodes/request.h"
#include "job/stage_out/send.h"
#include "rpc/tls_channel.h"

struct step {
    enum request_kind kind; /* from REQUEST_LIST_OUTPUTS to REQUEST_REMOVE */
    struct round round;
    size_t rule;
    enum restraint restraint;
    bool lacks_nodes; /* some could not say what they have */
};

/* Summed over the nodes. */
struct step_result {
    struct transfer transfer;
    struct decision decision;
    uint64_t removed;
    bool has_files;      /* the rule's source is more than an empty directory */
    bool has_removals;   /* the script removed some of its files */
    bool has_undeclared; /* it has no files, but new files lie elsewhere in scratch */
    bool is_tree;
};

/*
 * `given` holds candidates for each node: those to compare, or else those that it yields. `replies`
 * receives each node's records, and may be NULL.
 */
void steps_run(const struct step *step, const struct buffer *given, struct buffer *replies,
               struct step_result *result);

/* On a follower: carries out one of the requests that steps_run() gives. */
int steps_handle(struct job *job, const struct frame *request, struct frame *reply,
                 struct error *error);
