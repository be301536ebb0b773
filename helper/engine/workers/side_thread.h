/*
 * A thread for work that a pool's task waits for. Queued in the pool, such work could deadlock:
 * every worker might be waiting, and with connections=1 there is only one.
 */
#pragma once

#include "common/error.h"

#include <pthread.h>
#include <stdbool.h>

typedef int side_work(void *context, struct error *error);

/* Starts zeroed, and may be started again once it has been joined. */
struct side_thread {
    side_work *work;
    void *context;
    pthread_t thread;
    struct tracked_thread *tracked;
    bool is_started;
    int result;
    struct error error;
};

int side_thread_start(struct side_thread *side, side_work *work, void *context,
                      struct error *error);
/* Waits for the work and returns its result; 0 if none was started. */
int side_thread_join(struct side_thread *side, struct error *error);
