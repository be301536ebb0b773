/* Whether an output that does not exist yet will be one file, told from its rule and its name. */
#pragma once

#include "plan/route.h"

enum shape {
    SHAPE_TREE,        /* or there is no telling */
    SHAPE_LIKELY_FILE, /* its name has an ending, but so have data.v2 and model.ckpt */
    SHAPE_FILE,
};

enum shape shape_of_name(const char *path);
/* Of a stage-out rule or a marker. */
enum shape shape_of_route(const struct route *route);
/* Where it lands as one file, if to= is no directory unless it ends in a slash. */
char *shape_file_target(const struct route *route);
/* Whether to= may be a directory by then, so that the file lands inside it after all. */
bool shape_may_land_inside(const struct route *route);
