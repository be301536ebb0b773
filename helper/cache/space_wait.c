#include "cache/space_wait.h"

#include "common/clock.h"

#include <sys/param.h>
#include <unistd.h>

#define STALLS_IN_LONGEST_WAIT 10
/* Each refusal has every cache on the node read, so the pauses grow. */
#define SHORTEST_PAUSE 0.2
#define LONGEST_PAUSE 5.0
#define PAUSE_GROWTH 0.25
#define CANCEL_INTERVAL 0.05
#define SPREAD_STEPS 16

double space_wait_longest(const struct settings *settings)
{
    return STALLS_IN_LONGEST_WAIT * settings->stall_seconds;
}

static bool watch(void *context, const struct tally *total)
{
    struct space_wait *wait = context;
    bool stops = wait->watch && wait->watch(wait->watch_context, total);
    if (stops)
        wait->is_cancelled = true;
    return stops;
}

void space_wait_attach(struct space_wait *wait, struct engine *engine, double (*begin)(void *),
                       void *context)
{
    *wait = (struct space_wait){
        begin, context, false, engine, engine->watch, engine->watch_context, pthread_self()};
    engine->watch = watch;
    engine->watch_context = wait;
}

void space_wait_detach(struct space_wait *wait)
{
    wait->engine->watch = wait->watch;
    wait->engine->watch_context = wait->watch_context;
}

/* Jobs that wait for each other's space give up at different times, so the last one gets it. */
static double spread(double seconds)
{
    pid_t pid = getpid();
    return seconds *
           (1 + (double)(text_hash(&pid, sizeof(pid), 0) % SPREAD_STEPS) / (2 * SPREAD_STEPS));
}

int space_wait_pause(struct space_wait *wait, double *since, struct error *error)
{
    if (wait->limit <= 0 && !wait->is_cancelled) {
        wait->limit = spread(wait->begin(wait->context));
        wait->engine->note("waiting up to %s for scratch space that others hold",
                           units_span(wait->limit).text);
    }
    if (wait->waited >= wait->limit && !wait->is_cancelled)
        return error_append(error, "; waited %s", units_span(wait->waited).text);
    double pause = MIN(MAX(wait->waited * PAUSE_GROWTH, SHORTEST_PAUSE), LONGEST_PAUSE);
    double until = clock_monotonic() + MIN(pause, wait->limit - wait->waited);
    while (!wait->is_cancelled && clock_monotonic() < until) {
        clock_sleep(CANCEL_INTERVAL);
        if (pthread_equal(pthread_self(), wait->watcher))
            watch(wait, NULL);
    }
    double now = clock_monotonic();
    wait->waited += now - *since;
    *since = now;
    return wait->is_cancelled ? error_set_kind(error, ERROR_CANCELLED, "interrupted") : 0;
}
