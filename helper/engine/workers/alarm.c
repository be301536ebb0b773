#include "engine/workers/alarm.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/memory.h"
#include "engine/workers/priority.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define LONGEST_SLEEP 86400.0

/* Or until a ring. False if the thread is to end. */
static bool sleep_until(struct alarm *alarm, double time)
{
    eventfd_t rings;
    struct pollfd sources[] = {{alarm->wake, POLLIN},
                               {alarm->events ? *alarm->events : -1, POLLIN}};
    if (!alarm->stops)
        poll(sources, COUNT_OF(sources),
             clock_poll_timeout(MIN(time, clock_monotonic() + LONGEST_SLEEP)));
    if (sources[0].revents)
        eventfd_read(alarm->wake, &rings);
    return !alarm->stops;
}

static void *run(void *context)
{
    struct alarm *alarm = context;
    if (alarm->has_low_priority)
        priority_lower();
    for (double next = alarm->first; sleep_until(alarm, next);)
        next = alarm->work(alarm->context);
    return NULL;
}

int alarm_ring(struct alarm *alarm)
{
    if (alarm->runs)
        return eventfd_write(alarm->wake, 1);
    alarm->stops = false;
    alarm->wake = eventfd(0, EFD_CLOEXEC);
    alarm->runs =
        alarm->wake >= 0 && (errno = pthread_create(&alarm->thread, NULL, run, alarm)) == 0;
    if (!alarm->runs)
        io_close(&alarm->wake);
    return alarm->runs ? 0 : -1;
}

void alarm_stop(struct alarm *alarm)
{
    if (!alarm->runs)
        return;
    alarm->stops = true;
    eventfd_write(alarm->wake, 1);
    pthread_join(alarm->thread, NULL);
    io_close(&alarm->wake);
    alarm->runs = false;
}
