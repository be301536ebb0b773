/* The space hooks of one transfer into scratch: reserves space and, if asked to, caches files. */
#pragma once

#include "cache/reservation_client.h"
#include "cache/tree_entry.h"
#include "engine/engine.h"
#include "engine/transfer/manifest.h"

struct cache {
    const char *cache_dir;
    uint64_t limit;          /* a larger file is not cached */
    struct held_trees *held; /* NULL if trees need not stay once they have landed */
};

struct cache_hooks {
    struct space_hooks space_hooks;
    struct reservation_client *reservation_client;
    struct cache cache;
    struct engine *engine;
    struct transfer *transfer;
    struct store *store;    /* NULL for a file system */
    _Atomic uint64_t added; /* to the cache, in bytes */

    /* With cache=immutable, the source's listing is cached too. */
    char *list_path;
    struct buffer list;
    struct manifest manifest;
    pthread_mutex_t lock;
    bool is_listing;
};

/* Sets the transfer's space hooks, and perhaps its manifest. */
int cache_hooks_begin(struct cache_hooks *cache_hooks, struct transfer *transfer,
                      struct engine *engine, struct reservation_client *reservation_client,
                      struct cache cache, struct error *error);
/* Whether the cache seems to hold this file of the route. */
bool cache_hooks_has(const struct cache *cache, struct engine *engine, const struct route *route,
                     const struct manifest_entry *entry);
/* Harmless on one that is zeroed. */
void cache_hooks_end(struct cache_hooks *cache_hooks);
