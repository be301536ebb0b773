/* Which of the user's sbatch options the jobs around theirs take over. */
#pragma once

#include "cli/submit/submission.h"
#include "job/via/spool.h"

/* Fills in all of a zeroed spool but its directory, plan, ids and dependency. */
void via_options_describe(const struct submission *submission, struct spool *spool);
/*
 * Adds sbatch's options for one of those jobs, once the job before it has its id. For the job that
 * fetches, also sets the spool's dependency.
 */
int via_options_add(const struct submission *submission, struct spool *spool, enum via_job job,
                    struct strings *argv, struct error *error);
/* Ours, less the variables that would shape them like the user's job. */
void via_options_environment(struct strings *environment);
