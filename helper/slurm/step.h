/* Our own steps in a job, which run beside the script's and take nothing from them. */
#pragma once

#include "common/text.h"

/*
 * For the environment of our srun; Slurm before 23.11 ignores it. Without it, Slurm 24.11 takes our
 * nodes for busy, and a step with --cpus-per-task and no number of tasks waits for ever.
 */
#define STEP_UNCOUNTED_VARIABLE "SLURM_EXTERNAL_LAUNCHER"

#define EXEC_STEP_NAME "sstage-exec"

/* Adds srun and its options for such a step, with a task on each of `nodes`. */
void step_add_srun(struct strings *argv, const char *name, const struct strings *nodes);
/*
 * Runs srun with these arguments as a job of its own, even from inside another, and waits. Returns
 * its exit status, or -1.
 */
int step_run_as_job(const struct strings *arguments);
/* Whether srun could take this NAME=VALUE for an option, or for the job that it is in. */
bool step_is_shaped_by(const char *variable);
