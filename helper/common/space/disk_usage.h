/* An amount of a file system, in both of the things that can run out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

struct amount {
    uint64_t bytes;
    uint64_t inodes;
};

static inline struct amount amount_sum(struct amount left, struct amount right)
{
    return (struct amount){left.bytes + right.bytes, left.inodes + right.inodes};
}

static inline struct amount amount_least(struct amount left, struct amount right)
{
    return (struct amount){MIN(left.bytes, right.bytes), MIN(left.inodes, right.inodes)};
}

/* By how much `needed` exceeds `had`, in each; never below zero. */
static inline struct amount amount_excess(struct amount needed, struct amount had)
{
    had = amount_least(needed, had);
    return (struct amount){needed.bytes - had.bytes, needed.inodes - had.inodes};
}

static inline bool amount_is_zero(struct amount amount)
{
    return amount.bytes == 0 && amount.inodes == 0;
}

static inline bool amount_fits(struct amount needed, struct amount had)
{
    return needed.bytes <= had.bytes && needed.inodes <= had.inodes;
}
