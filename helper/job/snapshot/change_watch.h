/*
 * Tells whether a rule's source may have changed since it was last listed, without listing it. Each
 * directory reports its first change only, so the script's writes cost us nothing.
 */
#pragma once

#include "common/u64_map.h"

#include <pthread.h>
#include <stdbool.h>

struct watched_source {
    uint64_t root; /* what its own path showed */
    double listed_at;
    bool has_event;
    bool is_unwatched; /* in part */
    bool is_dealt_with;
    struct u64_map watches;
};

struct change_watch {
    pthread_mutex_t lock;
    int events;
    bool awaits_closing;            /* a write counts only once its file is closed */
    struct watched_source *sources; /* for each rule */
    size_t count;
};

#define CHANGE_WATCH_IDLE ((struct change_watch){PTHREAD_MUTEX_INITIALIZER, -1})

/* Just before the source at `path` is listed. */
void change_watch_begin(struct change_watch *watch, size_t rule, const char *path);
/* Just before one of its directories is read. From any thread. */
void change_watch_add(struct change_watch *watch, size_t rule, const char *directory);
/* All that the last listing found has been dealt with. */
void change_watch_settle(struct change_watch *watch, size_t rule);
/* Whether one of its directories has reported a change since it was listed. */
bool change_watch_has_event(struct change_watch *watch, size_t rule);
/* Whether the source must be listed again. */
bool change_watch_is_due(struct change_watch *watch, size_t rule, const char *path);
void change_watch_free(struct change_watch *watch);
