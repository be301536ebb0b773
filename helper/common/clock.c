#include "common/clock.h"

#include <limits.h>

#define TICK_POLL 500e-6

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

bool clock_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline)
{
    struct timespec until = {(time_t)deadline};
    until.tv_nsec = (long)((deadline - (double)until.tv_sec) * 1e9);
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until) == 0;
}

int clock_poll_timeout(double deadline)
{
    double milliseconds = (deadline - clock_monotonic()) * 1000;
    if (milliseconds <= 0)
        return 0;
    return milliseconds >= INT_MAX - 1 ? INT_MAX : (int)milliseconds + 1;
}

uint64_t clock_to_nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t read_nanoseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return clock_to_nanoseconds(now);
}

uint64_t clock_nanoseconds(void)
{
    return read_nanoseconds(CLOCK_REALTIME);
}

uint64_t clock_next_tick(void)
{
    uint64_t now = clock_nanoseconds();
    while (read_nanoseconds(CLOCK_REALTIME_COARSE) <= now && clock_nanoseconds() >= now)
        clock_sleep(TICK_POLL);
    return now;
}
