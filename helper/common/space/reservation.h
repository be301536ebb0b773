/*
 * Space that jobs are about to fill. Promises are locks on one file, so each ends with its holder.
 * One that is not renewed lapses, since its job may be suspended or stuck.
 */
#pragma once

#include "common/space/disk_usage.h"

#define PROMISE_LARGEST (((uint64_t)1 << 48) - 2)

struct promise {
    int fd;
    uint64_t slot; /* from 1; 0 until the first promise */
    struct amount amount;
    double lapses; /* monotonic */
};

void promise_make(struct promise *promise, struct amount amount, double seconds);
/* What still stands of ours. */
struct amount promise_own(const struct promise *promise);
/* The sum of everybody else's. */
struct amount promise_others(const struct promise *promise);
