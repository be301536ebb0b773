/* Scratch space for one process, asked for in steps so that small files cost no request. */
#pragma once

#include "common/space/space_manager.h"

#include <pthread.h>

struct allowance {
    /* As room_ask(), wherever that runs. */
    struct room_answer (*ask)(void *context, struct amount wanted);
    void *context;
    uint64_t capacity;     /* of the file system */
    uint64_t memory_limit; /* the job's, if the file system is in memory; else 0 */

    uint64_t block_size;
    pthread_mutex_t lock;
    struct amount unfilled; /* claimed, and not on the disk yet */
    struct amount spare;
    uint64_t filled_unreported;
    double reported_at;
    bool has_lapsed;
    struct amount claimed_in_all;
};

/* `memory` is the job's limit, or UINT64_MAX. The caller sets `ask`. */
int allowance_init(struct allowance *allowance, const char *directory, uint64_t memory,
                   struct error *error);
/* Rounds `amount` up to whole blocks. */
int allowance_claim(struct allowance *allowance, struct amount *amount, struct error *error);
/* Keeps the promise alive. Fails if that had lapsed, and the space has gone to another job. */
int allowance_release(struct allowance *allowance, struct amount amount, struct error *error);
/* Gives back all that is left. */
void allowance_end(struct allowance *allowance);
