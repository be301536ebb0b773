/*
 * The cache keeps no checksums, and a peer must check what it gets. So before a small cached object
 * is passed on, its store is asked to describe it.
 */
#pragma once

#include "engine/engine.h"
#include "sharing/holdings.h"

/* Describes those of the pieces that need it. One that stays without will be refused. */
void cached_files_describe(struct holdings *holdings, struct engine *engine, const uint32_t *pieces,
                           size_t count, const atomic_bool *cancelled);
