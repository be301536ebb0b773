/* Enforces allow=, max-connections= and max-bandwidth=, shared by all the transfers of one process.
 */
#pragma once

#include "common/settings.h"

#include <pthread.h>
#include <stdatomic.h>

struct site_limits {
    const struct settings *settings;
    pthread_mutex_t lock;
    pthread_cond_t vacancy;
    unsigned requests;
    double paid_until;
};

void site_limits_init(struct site_limits *site_limits, const struct settings *settings);
/* Whether `url` lies under a prefix of allow=, or there is none. */
bool site_limits_allow(const struct site_limits *site_limits, const char *url);
/* Around each request, for max-connections=. */
void site_limits_enter(struct site_limits *site_limits);
void site_limits_leave(struct site_limits *site_limits);
/* Waits until max-bandwidth= lets this many bytes pass, or `cancelled` (may be NULL) is set. */
void site_limits_pace(struct site_limits *site_limits, uint64_t bytes,
                      const atomic_bool *cancelled);
