/* Tries a store operation again after a passing failure, with jittered backoff or as told. */
#pragma once

#include "engine/transfer/context.h"
#include "engine/workers/pool.h"

struct retry {
    struct call call;
    struct engine *engine;
    struct pool *pool; /* NULL outside a run */
    const char *verb;  /* "cannot VERB URL: ..." */
    const struct location *location;
    const char *key;
    unsigned allowed;
    unsigned failures;
    double first_failed;
    double waited_as_told;
    double started; /* the last try */
    int result;
    bool watched; /* runs on the engine's caller's thread, so its watch can interrupt it */
};

/* Evaluates `operation`, which reports to `retry.call`, until it succeeds or should not go on. */
#define RETRYING(retry, operation)                                                                 \
    ({                                                                                             \
        while (retry_needed(&(retry), retry_wait_for_throttle(&(retry)) < 0 ? -1 : (operation)))   \
            continue;                                                                              \
        (retry).result;                                                                            \
    })

void retry_init(struct retry *retry, struct engine *engine, const char *verb,
                const struct location *location, const char *key);
int retry_wait_for_throttle(struct retry *retry);
bool retry_needed(struct retry *retry, int result);
/* From an operation whose next try will go on from further along: it gets all its tries again. */
void retry_progressed(struct retry *retry);
/* What RETRYING() came to. Fills in `error` if it failed. */
int retry_result(const struct retry *retry, struct error *error);
