/* Fills $STAGE_DIR, and meanwhile checks that the outputs could be delivered. */
#pragma once

#include "common/script_env.h"
#include "job/state/job.h"

/* Reports each rule. On success, `launch` says how to start the script. */
int stage_in(struct job *job, struct script_env *script_env);
