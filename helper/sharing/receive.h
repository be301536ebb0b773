/*
 * The connections on which this node gets pieces from its parents. One that fails, falls silent or
 * is far slower than the source is closed, and its pieces come from the source.
 */
#pragma once

#include "sharing/arrivals.h"
#include "sharing/peer.h"

struct receivers;

/* `parents` is for each step. */
struct receivers *receive_start(struct arrivals *arrivals, const struct peer *parents,
                                const struct tls_key *key, const struct engine *engine);
/* After arrivals_end(). Returns why the first parent was given up, or NULL. */
char *receive_finish(struct receivers *receivers);
