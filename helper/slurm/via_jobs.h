/* Joins the jobs of `sstage submit --via`, which are linked by their names alone. */
#pragma once

#include "slurm/accounting.h"

/*
 * Replaces each task's jobs by the delivering one, which then owns the other two. `job` is the id
 * that `accounting` was loaded for, and Slurm is asked for the others; NULL if all are there.
 */
void via_jobs_join(struct accounting *accounting, const char *job);
/* The id of the user's job, or of its whole array, if `job` is one of ours; else its own. */
char *via_jobs_find_user_job(const struct past_job *job);
/* The directory of its spool, which may be gone. NULL if Slurm knows none of this user's. */
char *via_jobs_find_spool(const struct past_job *job);
/* The rest are for a joined job. Such as "waiting to fetch"; NULL once it has ended. */
const char *via_jobs_phase(const struct past_job *job);
/* Which of the three made it fail, or NULL. `part` gets "fetching", "computing" or "delivering". */
const struct past_job *via_jobs_culprit(const struct past_job *job, const char **part);
/* Whether its marker existed, so that nothing ran. */
bool via_jobs_was_skipped(const struct past_job *job);
/* Whether the user's job has run, and the delivering one has failed. */
bool via_jobs_may_be_undelivered(const struct past_job *job);
/* Whether the delivering job's status is only that of an earlier failure. */
bool via_jobs_passes_failure_on(const struct past_job *job);
/* The id of the user's job, or of its whole array. */
const char *via_jobs_user_job(const struct past_job *job);
