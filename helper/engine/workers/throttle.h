/* Sends a store less while it answers SlowDown: first fewer requests at once, then spaced out. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

struct throttle {
    pthread_mutex_t lock;
    _Atomic double at_once;
    double most_at_once;
    _Atomic double gap; /* seconds between requests, where one at a time is still too many */
    double next_start;
    double slowed_at;
};

void throttle_init(struct throttle *throttle, unsigned most_at_once);
/* When the caller's request may start, on the monotonic clock. Nearly always now. */
double throttle_next_start(struct throttle *throttle);
void throttle_accepted(struct throttle *throttle);
/* `at_once` is how many requests may have been under way with it. */
void throttle_refused(struct throttle *throttle, double started, unsigned at_once);
