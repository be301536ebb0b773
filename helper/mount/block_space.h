/*
 * Decides whether the block cache may grow. Its entries are idle, so they give way like any
 * others; but eviction takes the oldest, which in repeated passes are the next to be read. So the
 * cache stops short of where eviction would begin, and from there replaces its own blocks.
 */
#pragma once

#include "common/settings.h"
#include "common/space/disk_usage.h"

#include <pthread.h>

struct block_space {
    const struct settings *settings;
    const char *cache_dir;
    const char *oldest_entry; /* once eviction has taken it, nothing older is left to evict */
    uint64_t limit;
    /* Replaces our reservation, reports growth, and first evicts until `ahead` bytes are free. */
    bool (*ask)(struct disk_usage wanted, uint64_t added, uint64_t ahead);

    pthread_mutex_t lock;
    struct disk_usage allowance; /* reserved, and not yet taken */
    uint64_t added;
    double looked_at;
    double free;        /* bytes, at that time */
    double lately_lost; /* by the disk, to any writer */
    bool is_short;
};

enum space_verdict {
    SPACE_GROW,
    SPACE_REPLACE,
    SPACE_SHRINK,
};

/* For a new block of `bytes`, beside the `held` that there are. Takes its own lock, and may wait.
 */
enum space_verdict block_space_take(struct block_space *space, uint64_t bytes, uint64_t held);
/* Call now and then. Gives back a reservation that is not being used. */
void block_space_rest(struct block_space *space);
