/* Works out which staged job, if any, is filling the disk. */
#pragma once

#include "disk_level.h"
#include "job_processes.h"

struct running_job {
    struct record record;
    struct job_processes processes;
    bool is_measured;
    double last_write;             /* to a new file of the script's */
    double size[RESOURCE_COUNT];   /* of its directory */
    double output[RESOURCE_COUNT]; /* the part that its script wrote */
    double fresh[RESOURCE_COUNT];  /* the part made since the burst began, with inputs */
    double fresh_output[RESOURCE_COUNT];
};

struct running_jobs {
    struct running_job *items;
    size_t count;
};

/* What the guard has seen of the disk. */
struct disk_history {
    struct disk_level before_burst;   /* when the disk was last quiet */
    double burst[RESOURCE_COUNT];     /* what has been written since */
    double had_room;                  /* when it was last above its low water */
    struct running_jobs measured;     /* as they last were, unless it has had room since */
    double most_free[RESOURCE_COUNT]; /* since they were measured */
};

/* Adds the staged jobs on this node that are not there yet. */
void filler_list_jobs(struct running_jobs *jobs, const struct settings *settings);
void filler_free_jobs(struct running_jobs *jobs);
/* Has each paused job measured by its user. NULL if no one job is shown to be the cause.
 * That job's script may have ended already. */
struct running_job *filler_find(struct running_jobs *jobs, const struct disk_history *history,
                                const struct disk_level *level, const struct settings *settings);
