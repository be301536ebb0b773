/* What arrivals.c and item_hooks.c share: where each file and rule stands with the engine. */
#pragma once

#include "engine/transfer/parts.h"
#include "sharing/holdings.h"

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

struct arriving_rule {
    struct peer_hooks hooks;
    struct arrivals *arrivals;
    struct active_transfer *active; /* once it has begun; it is held while `awaited` is above 0 */
    size_t awaited;
    size_t files_first; /* its range among the layout's files */
    size_t files_end;
    size_t next_paced; /* no paced file before this one is left to submit */
    /* From a worker: submits the next paced file, if there is one. */
    void (*submit_paced)(struct arriving_rule *rule, struct active_transfer *active);
};

/* A node whose own copy of a file is not what the source has. */
struct damage {
    bool is_found;
    size_t file;
    size_t node;
};

struct arrivals {
    const struct layout *layout;
    struct holdings *holdings;
    struct arriving_rule *rules;
    size_t rule_count;
    _Atomic uint64_t source_bytes; /* that this node has read and offered */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t change;
    struct arriving_file *files;
    bool *awaited;    /* for each piece: it is due from a peer */
    unsigned held_up; /* receivers that have long been waiting for a worker */
    struct damage damage;
    bool has_ended;
};
