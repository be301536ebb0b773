/* SCRATCH/spare/: space and inodes that root holds, to free when a script has taken all the rest.
 */
#pragma once

#include "disk_level.h"

/* Takes them, or takes them back, unless the disk is too full. Slurm needs more than a job does. */
bool spare_restore(const struct settings *settings, bool for_slurm);
/* Frees half of what is left of each that has run out, since the same script may take that too. */
void spare_release(const struct settings *settings);
