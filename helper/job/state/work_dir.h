/* The job's working directory, which a node may lack. Slurm then starts the job in /tmp. */
#pragma once

#include "job/state/job_plan.h"

/* In the batch task: sets the directory that the job was meant to have. */
int work_dir_find(struct job_identity *identity, const struct job_plan *plan, struct error *error);
/* Refuses an absolute path in the working directory if this node lacks that. */
int work_dir_check_path(const struct job_identity *identity, const char *path, struct error *error);
