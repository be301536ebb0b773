/*
 * Joins the engine to the other nodes. It submits what this node reads from the source, hands the
 * engine each piece that arrives, and turns to the source for any that does not.
 *
 * No worker ever waits for a plain file's piece, so nodes cannot end up waiting for one another.
 * One that extracts an archive does wait, but not while a receiver is held up for want of a worker.
 */
#pragma once

#include "engine/transfer/parts.h"
#include "sharing/holdings.h"

struct arriving_rule {
    struct peer_hooks hooks;
    struct arrivals *arrivals;
    struct active_transfer *active; /* once it has begun; it is held while `awaited` is above 0 */
    size_t awaited;
    size_t files_first; /* its range among the layout's files */
    size_t files_end;
    size_t next_paced; /* no paced file before this one is left to submit */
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

/* Sets the hooks of the shared rules' transfers. `is_cached` is for each file. */
void arrivals_init(struct arrivals *arrivals, struct holdings *holdings, struct transfer *transfers,
                   size_t rule_count, const bool *is_cached);
/* These two are for the one thread that a piece is due from, which calls either once for it. */
void arrivals_take(struct arrivals *arrivals, const struct piece_record *record, size_t sender);
void arrivals_give_up(struct arrivals *arrivals, const uint32_t *pieces, size_t count);
bool arrivals_are_cancelled(struct arrivals *arrivals);
/* The engine's run has returned. */
void arrivals_end(struct arrivals *arrivals);
void arrivals_free(struct arrivals *arrivals);
