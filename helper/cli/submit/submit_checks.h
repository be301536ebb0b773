/* Makes and checks a job's plan at submission, for the plugin and for `sstage submit` alike. */
#pragma once

#include "plan/plan.h"
#include "slurm/sbatch_call.h"

/* `options` are each --stage-NAME[=VALUE]. Prints warnings, and makes no network call. */
int submit_checks_make_plan(struct plan *plan, const struct strings *options,
                            const struct sbatch_call *call, struct error *error);
