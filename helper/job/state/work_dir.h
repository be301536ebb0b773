/* The job's working directory, which a node may lack. Slurm then starts the job in /tmp. */
#pragma once

#include "job/state/job.h"

/* In the batch task: sets the directory that the job was meant to have. */
int work_dir_find(struct job *job, struct error *error);
/* Refuses an absolute path in the working directory if this node lacks that. */
int work_dir_check_path(const struct job *job, const char *path, struct error *error);
