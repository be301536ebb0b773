/* Questions and small changes at a route's target that move no file. */
#pragma once

#include "engine/transfer/context.h"

/*
 * Describes `path` in the place of the route's target. On a file system, `modified` is the time of
 * the last change of any kind. "Could not tell" is never ERROR_ABSENT. A link is followed only if
 * it stands for the marker.
 */
int target_stat(struct engine *engine, const struct route *route, const char *path,
                struct object *object, struct error *error);
/* Removes the route's target for good, if it exists. A link stays, and its file goes. */
int target_remove(struct engine *engine, const struct route *route, struct error *error);
