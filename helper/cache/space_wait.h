/* Waits for scratch space that others hold, for a limited time in all. */
#pragma once

#include "engine/transfer/context.h"

#include <stdatomic.h>

struct space_wait {
    /* Called before the first pause. Returns the seconds that all pauses may take. */
    double (*begin)(void *context);
    void *context;
    atomic_bool is_cancelled;

    struct engine *engine;
    engine_watch *watch;
    void *watch_context;
    pthread_t watcher; /* the thread that may call `watch` */
    double limit;      /* 0 until `begin` was called */
    double waited;
};

/* The limit for a process that has no other way to get space. */
double space_wait_longest(const struct settings *settings);
/* Until space_wait_detach(), whatever interrupts the engine also ends the wait. */
void space_wait_attach(struct space_wait *wait, struct engine *engine, double (*begin)(void *),
                       void *context);
void space_wait_detach(struct space_wait *wait);
/*
 * For one thread at a time, which was refused for the reason in `error` and has been trying since
 * `*since`. Returns 0 when it should ask again.
 */
int space_wait_pause(struct space_wait *wait, double *since, struct error *error);
