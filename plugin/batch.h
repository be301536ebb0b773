/* In slurmstepd: makes the job's directory, and starts its agent: in front of the batch script, or
 * as the task of our own step on another node. */
#pragma once

#include "common/settings.h"

#include <slurm/spank.h>

/* As root. An error here would drain the node, so it is kept for batch_start(). */
void batch_prepare(spank_t spank, const struct settings *settings, const struct error *bad_setting);
bool batch_has_agent(void);
/* As root, in the task's process, which cannot open its own /proc files once it is the user's. */
void batch_prepare_task(void);
/* As the user, in the task's process. Returns only in a process that should run the task. */
void batch_start(spank_t spank, const struct settings *settings);
/* As root, once the agent has ended. Ends the monitor, whoever else still has its channel. */
void batch_end(void);
