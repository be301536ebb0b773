#include "job/background/alarm.h"

#include "common/clock.h"
#include "common/io.h"
#include "job/background/priority.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define LONGEST_SLEEP 86400.0

static void *run(void *context)
{
    struct alarm *alarm = context;
    priority_lower();
    while (!alarm->stops) {
        double next = alarm->work(alarm->context);
        eventfd_t rings;
        if (poll(&(struct pollfd){alarm->wake, POLLIN}, 1,
                 clock_poll_timeout(MIN(next, clock_monotonic() + LONGEST_SLEEP))) > 0)
            eventfd_read(alarm->wake, &rings);
    }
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
