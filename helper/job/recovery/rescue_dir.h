/* Moves what a job keeps off its node, to rescue-dir= or the working directory. */
#pragma once

#include "job/state/job.h"

/* Where the job's directory would be moved to, or NULL. */
char *rescue_dir_place(const struct job_identity *identity, const struct job_plan *plan);
/* Copies to rescue_dir_place(), records that and tells the user. False if nothing has moved. */
bool rescue_dir_move(struct job *job);
