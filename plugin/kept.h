/* Has kept outputs move off the node when their space is needed, each as its job's user. */
#pragma once

#include "common/space/disk_usage.h"
#include "record.h"

struct kept_jobs {
    struct kept_job *items;
    size_t count;
};

/* Adds the jobs in what `sstage survey` printed, if kept/ has their `names` and they are its own.
 */
void kept_add(struct kept_jobs *jobs, const struct settings *settings, const struct strings *names,
              const char *owner, const char *lines);
/*
 * Starts moves in the background, oldest first, until `lack` is on its way. Each calls `then` when
 * it is over. Returns all that can be expected to move, and frees `jobs`.
 */
struct disk_usage kept_move(struct kept_jobs *jobs, const struct settings *settings,
                            struct disk_usage lack, void (*then)(const struct settings *settings));
/* Once the job's record has gone. */
void kept_forget(const struct record *record);
