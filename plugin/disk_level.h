/* How full scratch's file system is, and the levels at which root acts. */
#pragma once

#include "common/settings.h"

/* The two things that can run out. */
enum resource {
    BYTES,
    INODES,
    RESOURCE_COUNT,
};

struct disk_level {
    double time; /* since the epoch, to compare with files' times */
    double free[RESOURCE_COUNT];
    double low_water[RESOURCE_COUNT]; /* below this, idle cache gives way */
    double floor[RESOURCE_COUNT];     /* below this, a script may be stopped */
    double least[RESOURCE_COUNT];     /* enough for Slurm, and no more than the floor */
};

/* What the file system does not count is plentiful. */
struct disk_level disk_level_read(const struct settings *settings);
/* Whether either resource is below its entry in `limits`. */
bool disk_level_is_below(const struct disk_level *level, const double *limits);
/* Whether slurmd's spool, log or pid file is on that file system. */
bool disk_level_affects_slurm(const struct settings *settings);
