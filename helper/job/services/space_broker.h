/*
 * Reserves scratch space for a job: for its stage-in, and for its `sstage cp` commands.
 * It also has idle cache evicted as the script's writes near min-free=.
 */
#pragma once

#include "cache/cache_hooks.h"
#include "cache/disk_watcher.h"
#include "job/state/job.h"

#define SPACE_REQUEST "room"
#define SPACE_WAIT_NOTICE "waits-for-space"

struct space_broker {
    struct job *job;
    char *cache_dir;
    struct cache cache;
    struct held_trees held;
    /* space_manager_ask(), or space_manager_trim() for the bytes, by root. NULL without the plugin.
     */
    struct space_manager_answer (*ask_root)(struct disk_usage wanted, bool trim);
    struct space_manager manager; /* our own, if there is no root to ask */
    double timeout;
    pthread_mutex_t lock;
    struct process_reservation *reservations;
    size_t reservation_count;
    uint64_t added_since_trim;
    uint64_t memory_limit; /* as in struct reservation_client */
    uint64_t added_to_memory;
    struct disk_watcher disk_watcher;
};

void space_broker_init(struct space_broker *space, struct job *job);
/* For the agent's own transfers. */
int space_broker_connect(struct space_broker *space, struct reservation_client *reservation_client,
                         struct error *error);
/* NULL if scratch cannot be used. */
const struct cache *space_broker_cache(struct space_broker *space);
void space_broker_watch(struct space_broker *space);
void space_broker_stop_watching(struct space_broker *space);
/* Without the plugin, once the job is over: holds the cache to cache-size=, and restores min-free=.
 */
void space_broker_tidy(struct space_broker *space);
void space_broker_free(struct space_broker *space);

/* Answers a request of `sstage cp`. Returns 1 if it is some other request. */
int space_broker_answer(struct space_broker *space, struct json_object *request,
                        struct json_object *reply);
