/* Finds out that a file system hangs: before a path is touched, and while a transfer runs. */
#pragma once

#include "engine/transfer/active.h"
#include "engine/workers/probe.h"

/*
 * Fails, naming the path, if its file system gives no answer within `stall-timeout`; at once if an
 * earlier question is that old. The engine's watch can interrupt the wait.
 */
int stall_check_path(struct engine *engine, const char *path, struct error *error);
/* The same for those ends of a route that are on a file system, outside scratch. */
int stall_check_route(struct engine *engine, const struct route *route, struct error *error);
/* Asks ahead without waiting, so that the checks of many routes wait side by side. */
void stall_ask_ahead(const struct route *route);

/* Starts zeroed. */
struct stall_watch {
    uint64_t progress;
    double alive_at;
    struct probe *probes[2]; /* of the source and the target */
};

/*
 * Call several times a second. Fails once the transfer has made no progress for `stall-timeout`
 * and its file system does not answer either. One that answers is only slow, as in a long sync.
 */
int stall_watch_check(struct stall_watch *watch, const struct active_transfer *active,
                      struct error *error);
void stall_watch_free(struct stall_watch *watch);
