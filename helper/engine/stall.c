#include "engine/stall.h"

#include "engine/workers/awake_clock.h"
#include "engine/workers/stuck_threads.h"

#include <sys/param.h>

#define ENDS 2
/* The share of the timeout after which a transfer without progress has its file system probed. */
#define QUIET_SHARE 0.25
/* Whoever has interrupted a run is waiting for it, and the epilog has a deadline. */
#define LONGEST_WHEN_INTERRUPTED 5.0

/* NULL for a store, and for the end that is in scratch. */
static const char *outside_path(const struct route *route, size_t end)
{
    enum rule_kind kind = route->rule->kind;
    const struct location *location = end == 0 ? &route->source : &route->target;
    bool is_outside = end == 0 ? kind == RULE_IN || kind == RULE_COPY : kind != RULE_IN;
    return is_outside && location->scheme == SCHEME_FILE ? location->path : NULL;
}

static int describe_hang(const char *path, double seconds, struct error *error)
{
    return error_set(error, "the file system of %s has not answered for %g s (stall-timeout)", path,
                     seconds);
}

int stall_check_path(struct engine *engine, const char *path, struct error *error)
{
    double seconds = engine->settings->stall_seconds;
    struct probe *probe = probe_start(path, PROBE_PATH);
    int result = 0;
    while (result == 0 && !probe_wait_briefly(probe))
        if (probe_age(probe) >= seconds)
            result = describe_hang(path, seconds, error);
        else if (engine->watch && engine->watch(engine->watch_context, NULL))
            result = error_set_kind(error, ERROR_CANCELLED, "interrupted");
    probe_release(probe);
    if (result < 0)
        stuck_threads_skip_exit_handlers();
    return result;
}

int stall_check_route(struct engine *engine, const struct route *route, struct error *error)
{
    for (size_t end = 0; end < ENDS; end++) {
        const char *path = outside_path(route, end);
        if (path && stall_check_path(engine, path, error) < 0)
            return -1;
    }
    return 0;
}

void stall_ask_ahead(const struct route *route)
{
    for (size_t end = 0; end < ENDS; end++)
        if (outside_path(route, end))
            probe_release(probe_start(outside_path(route, end), PROBE_PATH));
}

/* A number that changes as the transfer gets on. */
static uint64_t measure_progress(const struct active_transfer *active)
{
    const struct tally *tally = &active->transfer->tally;
    uint64_t figures[] = {tally->files_found, tally->files, tally->bytes, tally->bytes_in_flight,
                          active->tasks};
    return text_hash(figures, sizeof(figures), 0);
}

int stall_watch_check(struct stall_watch *watch, const struct active_transfer *active,
                      struct error *error)
{
    double seconds = active->engine->settings->stall_seconds;
    if (active->run->interrupted)
        seconds = MIN(seconds, LONGEST_WHEN_INTERRUPTED);
    double now = awake_clock_read();
    uint64_t progress = measure_progress(active);
    bool is_alive = progress != watch->progress || active->tasks == 0;
    if (!is_alive && now - watch->alive_at < seconds * QUIET_SHARE)
        return 0;

    bool is_awaited = false;
    for (size_t end = 0; !is_alive && end < ENDS; end++) {
        const char *path = outside_path(active->route, end);
        if (path && !watch->probes[end])
            watch->probes[end] = probe_start(path, PROBE_SERVERS);
        if (!path || probe_is_answered(watch->probes[end]))
            continue;
        if (now - watch->alive_at >= seconds &&
            probe_age(watch->probes[end]) >= seconds * (1 - QUIET_SHARE))
            return describe_hang(path, seconds, error);
        is_awaited = true;
    }
    if (!is_awaited) {
        stall_watch_free(watch);
        *watch = (struct stall_watch){progress, now};
    }
    return 0;
}

void stall_watch_free(struct stall_watch *watch)
{
    for (size_t end = 0; end < ENDS; end++)
        probe_release(watch->probes[end]);
}
