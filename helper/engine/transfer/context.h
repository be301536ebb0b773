/* What all the transfers of a process share: settings, stores, thread pools and limits. */
#pragma once

#include "common/text_set.h"
#include "engine/transfer/transfer.h"
#include "stores/registry.h"

#include <pthread.h>

struct engine {
    const struct settings *settings;
    struct registry stores;
    /* Hears of what the user should know, such as a file that was passed over. */
    void (*note)(const char *format, ...) PRINTF_LIKE(1);
    /* Called often while the engine works; true interrupts it. `total` is NULL outside a run. */
    bool (*watch)(void *context, const struct tally *total);
    void *watch_context;

    uint64_t memory; /* that the job may use on this node */

    struct engine_pool *pools;
    size_t pool_count;
    pthread_mutex_t lock;
    pthread_cond_t finished;
    struct active_transfer *actives; /* of the run under way */
    size_t active_count;
    size_t unfinished;
    double retry_noted_at;
    struct text_set noted; /* see active_note_once() */
    atomic_uint extractions;
};
