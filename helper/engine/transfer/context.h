/* What all the transfers of a process share: settings, stores, thread pools and limits. */
#pragma once

#include "common/text_set.h"
#include "engine/transfer/transfer.h"
#include "stores/registry.h"

#include <pthread.h>

/* Called often while the engine works; true interrupts it. `total` is NULL outside a run. */
typedef bool engine_watch(void *context, const struct tally *total);

/* What a request does once it has used up `retries`, while its store is out of service. */
enum outage_policy {
    OUTAGE_FAILS,
    OUTAGE_WAITS,
    OUTAGE_WAIT_IS_OVER, /* it fails, and no later request waits again */
};

struct engine {
    const struct settings *settings;
    struct registry stores;
    /* Hears of what the user should know, such as a file that was passed over. */
    void (*note)(const char *format, ...) PRINTF_LIKE(1);
    engine_watch *watch; /* for engine_run(), and for requests outside any run */
    void *watch_context;

    _Atomic enum outage_policy outage_policy;
    uint64_t memory; /* that the job may use on this node */

    pthread_mutex_t lock; /* guards the rest */
    struct engine_pool *pools;
    size_t pool_count;
    size_t run_count; /* under way */
    double retry_noted_at;
    struct text_set noted; /* see active_note_once() */
    atomic_uint extractions;
};
