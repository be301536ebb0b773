/* A thread that sleeps until a time, and that others can wake or stop. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct alarm {
    /* Does what is due, and returns the monotonic time at which to be called again. */
    double (*work)(void *context);
    void *context;
    double first; /* the time of the first call; 0 for at once */
    bool has_low_priority;
    const int *events; /* optional: a descriptor that also wakes it, and that `work` empties */
    atomic_bool stops;

    int wake;
    pthread_t thread;
    bool runs;
};

/* Starts the thread, or has it call `work` again soon. Sets errno on failure. */
int alarm_ring(struct alarm *alarm);
/* Waits for `work`, which should watch `stops`. */
void alarm_stop(struct alarm *alarm);
