/*
 * Shares out a scratch file system: who is promised how much, and what must give way.
 * Root does this for the jobs of a node, and `sstage run` for those of its user.
 */
#pragma once

#include "common/space/reservation.h"
#include "common/settings.h"

/* Idle entries of one cache, none of them used later than `last_use`. */
struct idle_group {
    uint64_t last_use;
    struct amount amount;
};

/* Each owner's cache is read and evicted by that owner. No lock is held meanwhile. */
struct room_caches {
    void (*find)(void *context, struct strings *owners);
    /* A line of "LAST_USE BYTES INODES" for each group. */
    void (*survey)(void *context, const char *owner, struct buffer *lines);
    void (*evict)(void *context, const char *owner, struct idle_group share);
    void *context;
};

#define ROOM_SURVEY_LINES 1024

struct room {
    struct promise promise;
    const struct settings *settings;
    struct room_caches caches;
    /* Optional: what failed jobs wrote and no rule declared. cache-size= does not apply to it. */
    struct room_caches undeclared;
};

struct room_answer {
    bool granted;
    struct amount available; /* to us, with all gone that can give way; set if refused */
    uint64_t reserve;        /* min-free= in bytes */
};

/* `path` is the file for promises, on that file system. */
int room_open(struct room *room, const char *path, const struct settings *settings,
              const struct room_caches *caches, struct error *error);
/*
 * Replaces our promise, and evicts what that and min-free= call for. One that is no larger than
 * what still stands is always granted.
 */
struct room_answer room_ask(struct room *room, struct amount wanted);
/* Holds the idle cache to cache-size=, and evicts until `ahead` bytes are free beyond min-free=. */
void room_trim(struct room *room, uint64_t ahead);

/* How long others wait for a job that has stopped writing. */
double room_patience(const struct settings *settings);
/* The free space at which idle cache starts to give way, on a file system of `total` bytes. */
uint64_t room_low_water(const struct settings *settings, uint64_t total);
uint64_t room_cache_limit(const struct settings *settings, uint64_t total);
