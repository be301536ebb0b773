/*
 * Shares out a scratch file system: who may reserve how much, and what is evicted.
 * Root does this for the jobs of a node, and `sstage run` for those of its user.
 */
#pragma once

#include "common/settings.h"
#include "common/space/reservation.h"

#include <sys/statvfs.h>

/* Idle entries of one cache, none of them used later than `last_use`. */
struct idle_group {
    uint64_t last_use;
    struct disk_usage amount;
};

/* Each owner's cache is read and evicted by that owner. No lock is held meanwhile. */
struct space_manager_caches {
    void (*find)(void *context, struct strings *owners);
    /* A line of "LAST_USE BYTES INODES" for each group. */
    void (*survey)(void *context, const char *owner, struct buffer *lines);
    void (*evict)(void *context, const char *owner, struct idle_group share);
    void *context;
};

#define SPACE_USAGE_LINES 1024

struct space_manager {
    struct reservation reservation;
    const struct settings *settings;
    struct space_manager_caches caches;
    /* Optional: what failed jobs wrote and no rule declared. cache-size= does not apply to it. */
    struct space_manager_caches undeclared;
    /*
     * Optional: starts to move kept outputs off the node until `lack` is on its way, and does not
     * wait. Returns all that can be expected to move.
     */
    struct disk_usage (*move_kept)(const struct settings *settings, struct disk_usage lack);
};

struct space_manager_answer {
    bool granted;
    struct disk_usage available; /* to us, with all gone that can give way; set if refused */
    uint64_t reserve;            /* min-free= in bytes */
};

/* `path` is the reservations file, on that file system. */
int space_manager_open(struct space_manager *manager, const char *path,
                       const struct settings *settings, const struct space_manager_caches *caches,
                       struct error *error);
/*
 * Replaces our reservation, and evicts what that and min-free= call for. One that is no larger than
 * what still stands is always granted. Kept outputs move only if evictions cannot meet it.
 */
struct space_manager_answer space_manager_ask(struct space_manager *manager,
                                              struct disk_usage wanted);
/*
 * Holds the idle cache to cache-size=, and evicts until `ahead` bytes are free beyond min-free=.
 * Kept outputs start to move if less than min-free= is left.
 */
void space_manager_trim(struct space_manager *manager, uint64_t ahead);

/* How long others wait for a job that has stopped writing. */
double space_manager_lapse_seconds(const struct settings *settings);
/* What min-free= spares of this file system. */
struct disk_usage space_manager_min_free(const struct settings *settings,
                                         const struct statvfs *disk);
/* The free space at which idle cache starts to give way, on a file system of `total` bytes. */
uint64_t space_manager_low_water(const struct settings *settings, uint64_t total);
uint64_t space_manager_cache_limit(const struct settings *settings, uint64_t total);
