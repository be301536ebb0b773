/* Stops a script that asks for staging, but came without a plan: slurmrestd ignores #SBATCH. */
#pragma once

#include "common/error.h"

#include <slurm/spank.h>

/* As the user, in the task of a batch step that has no plan. */
int unplanned_check(spank_t spank, struct error *error);
