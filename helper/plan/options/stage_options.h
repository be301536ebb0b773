/* Adds the stage options, as typed for sbatch or `sstage run`, to a plan. */
#pragma once

#include "plan/plan.h"

/* Adds "--stage-NAME[=VALUE]". */
int stage_options_add(struct plan *plan, const char *option, struct error *error);
