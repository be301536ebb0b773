/* Divides the rest of a long listing at its directories, so that the parts can run in parallel. */
#pragma once

#include "engine/transfer/active.h"

/*
 * Adds up to `most` keys in ascending order, all after `last_key` and, if it is set, before `end`.
 * Finds none if there are no directories, or if the store will not say.
 */
void listing_find_bounds(struct active_transfer *active, const char *prefix, const char *last_key,
                         const char *end, size_t most, struct strings *bounds);
