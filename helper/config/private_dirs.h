/* The directories of which Slurm gives each job an empty one of its own. */
#pragma once

#include "common/error.h"
#include "common/text.h"

/* Adds those that job_container.conf names, for job_container/tmpfs or namespace/tmpfs. */
void private_dirs_of_tmpfs(struct strings *directories);
/* Adds those that namespace.yaml names for namespace/linux, on a node for which `is_here` holds. */
int private_dirs_of_namespace(bool (*is_here)(const char *nodes), struct strings *directories,
                              struct error *error);
