#include "engine/transfer/retry.h"

#include "common/clock.h"
#include "net/pause.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/random.h>

#define FIRST_PAUSE 0.1
#define LONGEST_PAUSE 20.0
#define CANCEL_CHECK_INTERVAL 0.05
/* A server that asks for less load is alive, and gets more tries than a broken one. */
#define THROTTLED_TRIES_FACTOR 3
#define FAILURES_BEFORE_NOTE 3
#define NOTE_INTERVAL 15.0
#define OUTAGE_MINUTES 10
/* How long one request waits in all for a server that asks it to, and how long if time is short. */
#define TOLD_WAIT_MINUTES 30
#define HURRIED_WAIT 2.0

void retry_init(struct retry *retry, struct engine *engine, const char *verb,
                const struct location *location, const char *key)
{
    *retry = (struct retry){.engine = engine,
                            .verb = verb,
                            .location = location,
                            .key = key,
                            .allowed = engine->settings->retries};
}

/* A caller that asks for fewer tries, as in cleaning up, gets no more, and no long wait. */
static bool wants_few_tries(const struct retry *retry)
{
    return retry->allowed != retry->engine->settings->retries;
}

static bool waits_out_outage(const struct retry *retry)
{
    return retry->engine->outage_policy == OUTAGE_WAITS && !wants_few_tries(retry);
}

static bool may_try_again(struct retry *retry, unsigned factor)
{
    if (retry->failures == 0)
        retry->first_failed = clock_monotonic();
    if (waits_out_outage(retry) && clock_monotonic() - retry->first_failed > OUTAGE_MINUTES * 60)
        retry->engine->outage_policy = OUTAGE_WAIT_IS_OVER;
    return retry->failures < retry->allowed * factor || waits_out_outage(retry);
}

static void note_now_and_then(const struct retry *retry, const char *url)
{
    struct engine *engine = retry->engine;
    double now = clock_monotonic();
    pthread_mutex_lock(&engine->lock);
    bool due = !(engine->retry_noted_at > 0) || now - engine->retry_noted_at > NOTE_INTERVAL;
    if (due)
        engine->retry_noted_at = now;
    pthread_mutex_unlock(&engine->lock);
    if (due && waits_out_outage(retry))
        engine->note("waiting up to %d minutes for the store; still trying to %s %s: %s",
                     OUTAGE_MINUTES, retry->verb, url, retry->call.error.text);
    else if (due)
        engine->note("still trying to %s %s: %s", retry->verb, url, retry->call.error.text);
}

static int wait_until(struct retry *retry, double until)
{
    const struct engine *engine = retry->engine;
    /* When the wait for a store is called off, little time may be left. */
    bool waited = waits_out_outage(retry);
    for (double left;
         (left = until - clock_monotonic()) > 0 && waited == waits_out_outage(retry);) {
        if (retry->watched && engine->watch && engine->watch(engine->watch_context, NULL))
            return error_set_kind(&retry->call.error, ERROR_CANCELLED, "interrupted");
        if (call_check(&retry->call) < 0)
            return -1;
        clock_sleep(MIN(left, CANCEL_CHECK_INTERVAL));
    }
    return 0;
}

static int back_off(struct retry *retry, unsigned factor)
{
    uint16_t jitter = 0;
    if (getrandom(&jitter, sizeof(jitter), 0) < 0)
        jitter = UINT16_MAX;
    double most = FIRST_PAUSE * (1 << MIN((retry->failures - 1) / factor, 10));
    return wait_until(retry, clock_monotonic() +
                                 MIN(most, LONGEST_PAUSE) * (0.25 + 0.75 * jitter / UINT16_MAX));
}

/* Returns -1 if the wait is cancelled, or would be too long. */
static int wait_as_told(struct retry *retry, const char *url)
{
    const struct engine *engine = retry->engine;
    struct pause *pause = retry->call.pause;
    struct error *error = &retry->call.error;
    double began = clock_monotonic();
    double seconds = pause_end(pause) - began;
    /* Cleaning up cannot be cancelled. */
    bool is_hurried = wants_few_tries(retry) || (!retry->call.cancelled && !retry->watched) ||
                      engine->outage_policy == OUTAGE_WAIT_IS_OVER;
    if (is_hurried && retry->waited_as_told + seconds > HURRIED_WAIT)
        return error_append(error, "; %s asks to wait %.0f s", pause_host(pause), seconds);
    if (retry->waited_as_told + seconds > TOLD_WAIT_MINUTES * 60)
        return error_append(error,
                            "; %s asks to wait %.0f s, and a request waits at most %d minutes",
                            pause_host(pause), seconds, TOLD_WAIT_MINUTES);
    if (seconds > 0 && pause_claim_note(pause))
        engine->note("waiting %.0f s, as %s asks, to %s %s: %s", MAX(seconds, 1), pause_host(pause),
                     retry->verb, url, error->text);
    int result = wait_until(retry, began + seconds);
    double waited = clock_monotonic() - began;
    retry->waited_as_told += waited;
    retry->first_failed += waited; /* this is no outage */
    return result;
}

/* Returns whether to try again, after the wait that the failure calls for. */
static bool recover(struct retry *retry, const char *url)
{
    if (retry->call.is_held_back)
        return wait_as_told(retry, url) == 0;
    bool throttled = retry->call.error.kind == ERROR_THROTTLED;
    if (throttled && retry->pool)
        throttle_refused(pool_throttle(retry->pool), retry->started,
                         pool_worker_limit(retry->pool));
    unsigned factor = throttled ? THROTTLED_TRIES_FACTOR : 1;
    if (!may_try_again(retry, factor) || (retry->call.pause && wait_as_told(retry, url) < 0))
        return false;
    if (++retry->failures >= FAILURES_BEFORE_NOTE * factor && !retry->call.pause)
        note_now_and_then(retry, url);
    return back_off(retry, factor) == 0;
}

void retry_progressed(struct retry *retry)
{
    retry->failures = 0;
    retry->waited_as_told = 0;
}

int retry_wait_for_throttle(struct retry *retry)
{
    retry->call.pause = NULL;
    retry->call.is_held_back = false;
    if (!retry->pool)
        return 0;
    retry->started = throttle_next_start(pool_throttle(retry->pool));
    return wait_until(retry, retry->started);
}

bool retry_needed(struct retry *retry, int result)
{
    struct error *error = &retry->call.error;
    retry->result = result;
    if (result == 0) {
        if (retry->pool)
            throttle_accepted(pool_throttle(retry->pool));
        retry_progressed(retry);
        return false;
    }
    AUTO_FREE char *url = location_url(retry->location, retry->key);
    if ((error->kind == ERROR_THROTTLED || error->kind == ERROR_TRANSIENT) && recover(retry, url))
        return true;
    if (retry->failures > 0 && error->kind != ERROR_CANCELLED)
        error_append(error, " (tried %u times)", retry->failures + 1);
    error_prefix(error, "cannot %s %s", retry->verb, url);
    retry_progressed(retry);
    return false;
}

int retry_result(const struct retry *retry, struct error *error)
{
    if (retry->result < 0)
        *error = retry->call.error;
    return retry->result;
}
