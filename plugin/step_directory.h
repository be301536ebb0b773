/*
 * slurmstepd enters a step's directory while it is still partly root, whom a mount keeps out, and
 * then runs the tasks in /tmp. So srun says where they belong, and each goes there as its user.
 */
#pragma once

#include <slurm/spank.h>

/* In srun. */
void step_directory_tell(spank_t spank);
/* In a task, as its user. */
void step_directory_enter(spank_t spank, const char *stage_dir);
