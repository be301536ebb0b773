/* Finds stage-out rules of one job that would put different files on one name. */
#pragma once

#include "plan/route.h"

struct clash_candidate {
    const struct route *route;
    bool is_file; /* whatever its name */
};

/* Refuses what is certain. `warnings` receives what is only likely. */
int rule_clashes_check(const struct clash_candidate *candidates, size_t count,
                       struct strings *warnings, struct error *error);
