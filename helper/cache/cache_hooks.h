/* Looks after one transfer into scratch: claims its space and, if its rule says so, caches its
 * files. */
#pragma once

#include "cache/reservation_client.h"
#include "engine/engine.h"

struct cache {
    const char *shelf;
    uint64_t limit; /* a larger file is not cached */
};

struct keeping {
    struct keeper keeper;
    struct allowance *allowance;
    struct cache cache;
    struct engine *engine;
    struct transfer *transfer;
    const char *endpoint;
    _Atomic uint64_t added; /* to the cache, in bytes */

    /* With cache=immutable, the source's listing is cached too. */
    char *list_path;
    struct buffer list;
    struct roster roster;
    pthread_mutex_t lock;
    bool is_listing;
};

/* Sets the transfer's keeper, and perhaps its roster. */
int keeping_begin(struct keeping *keeping, struct transfer *transfer, struct engine *engine,
                  struct allowance *allowance, struct cache cache, struct error *error);
/* Harmless on one that is zeroed. */
void keeping_end(struct keeping *keeping);
