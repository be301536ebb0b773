/*
 * Watches scratch's free space while any job runs, makes idle files give way, and stops a script
 * that is taking the last of it from Slurm or from another user. Each step has a guard that ends
 * with it, and one of a node's guards works at a time.
 */
#pragma once

#include "common/settings.h"

#include <slurm/spank.h>

/* As root, in slurmstepd. Does nothing on a node that has never had a staged job. */
void guard_start(spank_t spank, const struct settings *settings, bool has_agent);
