/* Finds the directories of a job on this node, and those that have left theirs. */
#pragma once

#include "job/state/job.h"

/* Adds our own directories in `root` that belong to the job `id`, or to a task of that array. */
void moved_find_in(const char *root, const char *id, struct strings *directories);
/* Adds the directory and, if it has left its node, those of the same job's other nodes. */
void moved_find_beside(const char *directory, struct strings *directories);
bool moved_is_off_node(const struct job_identity *identity);

/* Adds Slurm's working directories of the job, and our own in case Slurm has forgotten it. */
void moved_find_work_dirs(const char *id, struct strings *work_dirs);
/* Adds those in rescue-dir= and in these working directories. */
void moved_find(const char *id, const struct settings *settings, const struct strings *work_dirs,
                struct strings *directories);
/* Adds those that a job without the plugin has moved to its working directory. */
void moved_find_runs(const char *id, struct strings *directories);
/* Whether some of the job's other nodes have yet to move theirs beside this one. */
bool moved_is_partial(const char *directory);
/* On a node: whether the directory of another of the job's nodes has moved. */
bool moved_from_other_node(const char *directory);
