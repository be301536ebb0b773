/* The site's guard rails, shared by all the transfers of one process. */
#pragma once

#include "common/settings.h"

#include <pthread.h>
#include <stdatomic.h>

struct rails {
    const struct settings *settings;
    pthread_mutex_t lock;
    pthread_cond_t vacancy;
    unsigned requests;
    double paid_until;
};

void rails_init(struct rails *rails, const struct settings *settings);
/* Whether `url` lies under a prefix of allow=, or there is none. */
bool rails_allow(const struct rails *rails, const char *url);
/* Around each request, for max-connections=. */
void rails_enter(struct rails *rails);
void rails_leave(struct rails *rails);
/* Waits until max-bandwidth= lets this many bytes pass, or `cancelled` (may be NULL) is set. */
void rails_pace(struct rails *rails, uint64_t bytes, const atomic_bool *cancelled);
