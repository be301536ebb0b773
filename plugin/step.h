/* In every task of a staged job, as its user: sets $STAGE_DIR and the rules' variables. */
#pragma once

#include "common/script_env.h"
#include "common/settings.h"

#include <slurm/spank.h>

bool step_is_batch(spank_t spank);
/* The value of a variable in the job's environment, or NULL. */
const char *step_variable(spank_t spank, const char *name);
/* With `overwrite` unset, a variable that the user has given another value keeps it. */
void step_set_variables(spank_t spank, const struct script_env *script_env, bool overwrite);
/* For a task of srun, which may have been given no environment. */
void step_join(spank_t spank, const struct settings *settings);
