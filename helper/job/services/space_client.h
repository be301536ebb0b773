/* Scratch space and the cache for `sstage cp`, from the agent of the job that it runs in. */
#pragma once

#include "cache/cache_hooks.h"

struct space_client {
    struct reservation_client reservation_client;
    struct space_wait wait;
    struct cache_hooks cache_hooks;
    char *cache_dir;
};

/* Does nothing unless the transfer writes to the scratch of the job that we are in. */
int space_client_begin(struct space_client *client, struct transfer *transfer,
                       struct engine *engine, struct error *error);
void space_client_end(struct space_client *client);

/* For the mounts' block cache. The first never frees the directory's name. */
int space_client_find_cache(struct cache *cache, struct error *error);
/* As `ask` in struct block_space. */
bool space_client_ask(struct disk_usage wanted, uint64_t added, uint64_t ahead);
