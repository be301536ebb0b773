/* Asks Slurm on which nodes a job may have kept outputs. */
#pragma once

#include "common/error.h"
#include "common/text.h"

/* Where a job may have left something: one node, or all the nodes of a multi-node job. */
struct node_group {
    struct strings nodes;
    char *partition;
    char *account;
};

struct job_nodes {
    struct node_group *groups;
    size_t count;
    bool is_partial; /* a question to Slurm failed, as `error` tells */
    struct error error;
};

/* Adds the working directories of the job's runs. */
void job_nodes_work_dirs(const char *job, struct strings *work_dirs);
/* `nodes`, if not NULL, is the user's own answer. The directories in `moved` have left theirs. */
struct job_nodes job_nodes_find(const char *job, const char *nodes, const struct strings *moved);
void job_nodes_free(struct job_nodes *found);
