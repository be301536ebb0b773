#include "engine/workers/awake_clock.h"

#include "common/clock.h"

#include <sys/param.h>

#define WAIT_SECONDS 0.1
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
    return clock_wait(change, lock, clock_monotonic() + WAIT_SECONDS);
}
