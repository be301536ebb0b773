/*
 * Joins the engine to the other nodes. It submits what this node reads from the source, hands the
 * engine each piece that arrives, and turns to the source for any that does not.
 *
 * No worker ever waits for a plain file's piece, so nodes cannot end up waiting for one another.
 * One that extracts an archive does wait, but not while a receiver is held up for want of a worker.
 */
#pragma once

#include "sharing/arriving_file.h"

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
