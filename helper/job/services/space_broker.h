/*
 * An agent's dealings for scratch space: for its own stage-in, for `sstage cp` in the job, and to
 * make idle cache give way as the script's writes near min-free=.
 */
#pragma once

#include "cache/cache_hooks.h"
#include "cache/disk_watcher.h"
#include "job/state/job.h"

#define SPACE_REQUEST "room"

struct space {
    struct job *job;
    char *cache_dir;
    struct cache cache;
    /* space_manager_ask(), or space_manager_trim() for the bytes, by root. NULL without the plugin.
     */
    struct space_manager_answer (*ask_root)(struct disk_usage wanted, bool trim);
    struct space_manager room; /* our own, if there is no root to ask */
    double timeout;
    pthread_mutex_t lock;
    struct borrower *borrowers;
    size_t borrower_count;
    uint64_t added_since_trim;
    uint64_t memory_limit; /* as in struct allowance */
    uint64_t added_to_memory;
    struct disk_watcher disk_watcher;
};

void space_init(struct space *space, struct job *job);
/* Once the job's directory exists. */
int space_open(struct space *space, struct error *error);
/* For the agent's own transfers. */
int space_allow(struct space *space, struct reservation_client *reservation_client,
                struct error *error);
void space_watch(struct space *space);
void space_stop_watching(struct space *space);
/* Without the plugin, once the job is over: holds the cache to cache-size=, and restores min-free=.
 */
void space_tidy(struct space *space);
void space_free(struct space *space);

/* Answers a request of `sstage cp`. Returns 1 if it is some other request. */
int space_answer(struct space *space, struct json_object *request, struct json_object *reply);
