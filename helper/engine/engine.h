/* Moves all bytes, between file systems and stores. */
#pragma once

#include "engine/transfer/context.h"

void engine_init(struct engine *engine, const struct settings *settings,
                 void (*note)(const char *format, ...) PRINTF_LIKE(1));
/*
 * Runs the transfers side by side, and stops all at the first failure, which it returns. An absent
 * source is a failure unless its rule is optional. So is a file system that hangs; once this has
 * returned, no thread calls a hook or touches the transfers, even if it comes back.
 */
int engine_run(struct engine *engine, struct transfer *transfers, size_t count,
               struct error *error);
/*
 * The same with a watch of its own, which is called on this thread and may be NULL. Any number of
 * threads may each have a run under way. They share workers, connections and limits.
 */
int engine_run_watched(struct engine *engine, struct transfer *transfers, size_t count,
                       engine_watch *watch, void *context, struct error *error);
/*
 * Calls `work` for each index below `count`, on as many threads as suit the route's remote side,
 * and stops at the first failure.
 */
int engine_for_each(struct engine *engine, const struct route *route, size_t count,
                    indexed_work *work, void *context, struct error *error);
/*
 * For a caller that submits tasks of its own, for as long as the process lives. The transfer's mode
 * is TRANSFER_NOTHING.
 */
struct active_transfer *engine_open(struct engine *engine, struct transfer *transfer,
                                    struct error *error);
/* Gives back threads, connections and memory until the next run, unless one is under way. */
void engine_rest(struct engine *engine);
void engine_free(struct engine *engine);
