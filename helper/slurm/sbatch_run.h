/* Runs sbatch as its user would: with our environment, descriptors and standard error. */
#pragma once

#include "common/text.h"

struct sbatch_run {
    struct strings options;
    struct strings operands;     /* the script's name and its arguments; none for standard input */
    const struct buffer *script; /* if not NULL, sbatch reads this in place of either */
    struct strings variables;    /* NAME=VALUE to set, NAME to unset */
};

/* Returns its exit status. `output`, unless NULL, gets its standard output. There is no deadline.
 */
int sbatch_run(const struct sbatch_run *run, struct buffer *output);
void sbatch_run_free(struct sbatch_run *run);
