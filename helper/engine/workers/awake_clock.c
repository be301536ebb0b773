#include "engine/workers/awake_clock.h"

#include "common/clock.h"

#include <sys/param.h>

#define NANOSECONDS 1000000000
#define WAIT_NANOSECONDS 100000000
/* A longer gap between two readings may have been a suspension. */
#define LONGEST_STEP 0.25

double awake_clock_read(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static double last_read;
    static double total;
    pthread_mutex_lock(&lock);
    double now = clock_monotonic();
    double result = total += MIN(now - last_read, LONGEST_STEP);
    last_read = now;
    pthread_mutex_unlock(&lock);
    return result;
}

bool awake_clock_wait(pthread_cond_t *change, pthread_mutex_t *lock)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += WAIT_NANOSECONDS;
    until.tv_sec += until.tv_nsec / NANOSECONDS;
    until.tv_nsec %= NANOSECONDS;
    return pthread_cond_clockwait(change, lock, CLOCK_MONOTONIC, &until) == 0;
}
