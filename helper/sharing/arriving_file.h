/* What arrivals.c and item_hooks.c share: where one file stands with the engine. */
#pragma once

#include "sharing/arrivals.h"

/* How often a thread that waits looks whether the run is cancelled. */
#define CANCEL_SECONDS 0.1

enum file_phase {
    FILE_UNSUBMITTED,
    FILE_OPENING,
    FILE_OPEN, /* its parts have started, or it never will have any */
};

struct arriving_file {
    struct parts *parts; /* if it has some that wait for pieces */
    /* Of a small file that a peer has sent, in case its item ends up reading the source. */
    struct piece_proof proof;
    enum file_phase phase;
    bool is_withdrawn;
    bool is_own;   /* no piece of it was ever due from a peer */
    bool is_paced; /* it takes one of the node's few turns at the store */
};

/* From a worker: submits the rule's next paced file, if there is one. */
void arrivals_submit_paced(struct arriving_rule *rule, struct active_transfer *active);
