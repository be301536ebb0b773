/* Slurm's own commands, which work the same on every version. */
#pragma once

#include "common/error.h"
#include "common/text.h"

/* The absolute path of `name`, such as "squeue", unless it is one already. */
char *slurm_command_path(const char *name);
/*
 * Runs argv[0] with an environment that holds only SLURM_CONF and TZ, since variables such as
 * SQUEUE_STATES change the answer. Fails unless it exits 0. The last newline is dropped.
 */
int slurm_command_run(const char *const *argv, double deadline, struct buffer *output,
                      struct error *error);
