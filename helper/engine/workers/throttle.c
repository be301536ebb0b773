#include "engine/workers/throttle.h"

#include "common/clock.h"

#include <sys/param.h>

#define GROWTH_PER_ROUND 0.25
#define FIRST_GAP 0.01
#define LONGEST_GAP 0.1
#define SHORTEST_GAP 0.0005
/* At a steady limit these balance with a few requests in a hundred refused. */
#define GAP_GROWTH 1.3
#define FADING_PER_REQUEST 0.003
/* So that the slowest of several clients catches up. */
#define FADING_PER_SECOND 0.2

void throttle_init(struct throttle *throttle, unsigned most_at_once)
{
    *throttle = (struct throttle){PTHREAD_MUTEX_INITIALIZER, most_at_once, most_at_once};
}

double throttle_next_start(struct throttle *throttle)
{
    double now = clock_monotonic();
    if (!(throttle->gap > 0))
        return now;
    pthread_mutex_lock(&throttle->lock);
    double start = MAX(now, throttle->next_start);
    throttle->next_start = start + throttle->gap;
    pthread_mutex_unlock(&throttle->lock);
    return start;
}

void throttle_accepted(struct throttle *throttle)
{
    if (throttle->at_once >= throttle->most_at_once && !(throttle->gap > 0))
        return;
    pthread_mutex_lock(&throttle->lock);
    double at_once = throttle->at_once;
    double gap = throttle->gap;
    if (gap > 0)
        throttle->gap =
            gap > SHORTEST_GAP ? gap * (1 - FADING_PER_REQUEST - FADING_PER_SECOND * gap) : 0;
    else
        throttle->at_once = MIN(at_once + GROWTH_PER_ROUND / at_once, throttle->most_at_once);
    pthread_mutex_unlock(&throttle->lock);
}

/* A request that set out before the last slowing says nothing of the present pace. */
void throttle_refused(struct throttle *throttle, double started, unsigned at_once)
{
    pthread_mutex_lock(&throttle->lock);
    if (started > throttle->slowed_at) {
        throttle->slowed_at = clock_monotonic();
        throttle->at_once = MAX(1, at_once / 2.0);
        if (throttle->at_once < 2)
            throttle->gap = MIN(MAX(FIRST_GAP, throttle->gap * GAP_GROWTH), LONGEST_GAP);
    }
    pthread_mutex_unlock(&throttle->lock);
}
