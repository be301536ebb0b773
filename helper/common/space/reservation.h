/*
 * Reserves the space that jobs are about to fill.
 * Reservations are locks on one file, so each ends with its holder.
 * One that is not renewed lapses, since its job may be suspended or stuck.
 */
#pragma once

#include "common/space/disk_usage.h"

#define RESERVATION_LARGEST (((uint64_t)1 << 48) - 2)

struct reservation {
    int fd;
    uint64_t slot; /* from 1; 0 until the first reservation */
    struct disk_usage amount;
    double lapses; /* monotonic */
};

void reservation_make(struct reservation *reservation, struct disk_usage amount, double seconds);
/* What still stands of ours. */
struct disk_usage reservation_own(const struct reservation *reservation);
/* The sum of everybody else's. */
struct disk_usage reservation_others(const struct reservation *reservation);
