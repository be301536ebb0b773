/* Finds a named tree that a job stages in and sends back to the same place. */
#pragma once

#include "plan/route.h"

/*
 * The tree's path relative to `stage_dir`, which lives as long as the routes. NULL if there is
 * none, or if the output says already what becomes of removed files.
 */
const char *round_trip_tree(const struct route *input, const struct route *output,
                            const char *stage_dir);
