/* An amount of a file system, in both of the things that can run out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

struct disk_usage {
    uint64_t bytes;
    uint64_t inodes;
};

static inline struct disk_usage disk_usage_sum(struct disk_usage left, struct disk_usage right)
{
    return (struct disk_usage){left.bytes + right.bytes, left.inodes + right.inodes};
}

static inline struct disk_usage disk_usage_least(struct disk_usage left, struct disk_usage right)
{
    return (struct disk_usage){MIN(left.bytes, right.bytes), MIN(left.inodes, right.inodes)};
}

/* By how much `needed` exceeds `had`, in each; never below zero. */
static inline struct disk_usage disk_usage_excess(struct disk_usage needed, struct disk_usage had)
{
    had = disk_usage_least(needed, had);
    return (struct disk_usage){needed.bytes - had.bytes, needed.inodes - had.inodes};
}

static inline bool disk_usage_is_zero(struct disk_usage amount)
{
    return amount.bytes == 0 && amount.inodes == 0;
}

static inline bool disk_usage_fits(struct disk_usage needed, struct disk_usage had)
{
    return needed.bytes <= had.bytes && needed.inodes <= had.inodes;
}
