#include "common/clock.h"

#include <limits.h>

double clock_seconds(struct timespec time)
{
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return clock_seconds(now);
}

double clock_monotonic(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

void clock_sleep(double seconds)
{
    time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}

int clock_poll_timeout(double deadline)
{
    double milliseconds = (deadline - clock_monotonic()) * 1000;
    if (milliseconds <= 0)
        return 0;
    return milliseconds >= INT_MAX - 1 ? INT_MAX : (int)milliseconds + 1;
}
