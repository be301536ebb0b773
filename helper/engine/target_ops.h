/*
 * Single requests to a route's remote side, with retries: stat, read, list and remove.
 * One from a task or hook of a run is cancelled with that run; any other, by the engine's watch.
 */
#pragma once

#include "engine/transfer/context.h"

/*
 * Describes `path` on the route's remote side. On a file system, `modified` is the time of
 * the last change of any kind. "Could not tell" is never ERROR_ABSENT. A link is followed only if
 * it stands for the marker.
 */
int target_stat(struct engine *engine, const struct route *route, const char *path,
                struct object *object, struct error *error);
/* Stores only. Each try begins the receiver anew. A failure reads "cannot VERB URL". */
int target_read(struct engine *engine, const struct route *route, const char *verb, const char *key,
                const struct receiver *receiver, struct error *error);
/* Stores only. Fetches the next page; see `struct page`. */
int target_list(struct engine *engine, const struct route *route, const char *prefix,
                struct page *page, struct error *error);
/* Removes one file, link or key, if it exists. Syncs no directory. */
int target_remove_path(struct engine *engine, const struct route *route, const char *path,
                       struct error *error);
/* Removes the parts of `path` that moved in this session; see transfer/parts.h. */
int target_discard_parts(struct engine *engine, const struct route *route, const char *path,
                         const char *session, struct error *error);
/* Removes the route's target for good, if it exists. A link stays, and its file goes. */
int target_remove(struct engine *engine, const struct route *route, struct error *error);
