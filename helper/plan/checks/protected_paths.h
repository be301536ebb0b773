/* The destinations for which delete=all is refused, since they hold more than a job's outputs. */
#pragma once

#include "plan/route.h"

/* Passes a route without delete=all. `places->stage_dir` may be NULL. */
int protected_check(const struct route *route, const struct places *places, struct error *error);
