/* Makes idle cache give way ahead of a running script's writes. */
#pragma once

#include "common/settings.h"
#include "engine/workers/alarm.h"

struct gauge {
    double time;
    double free;
    double headroom; /* bytes above the low-water mark; negative below it */
};

struct disk_watcher {
    const char *directory;
    const struct settings *settings;
    /* As space_manager_trim(), wherever that runs. */
    void (*trim)(void *context, uint64_t ahead);
    void *context;

    struct alarm alarm;
    struct gauge last;
    struct gauge at_last_ask;
    double expected; /* bytes */
    double foresight;
    double timeout; /* before asking again */
};

/* What the disk has lately lost, once `seconds` have passed in which it lost `bytes` more. */
double disk_watcher_add_loss(double lately_lost, double seconds, double bytes);
void disk_watcher_start(struct disk_watcher *watcher);
void disk_watcher_stop(struct disk_watcher *watcher);
