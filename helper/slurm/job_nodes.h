/* Asks Slurm on which nodes a job may have kept outputs. */
#pragma once

#include "common/text.h"

/* A node on which the job may have left something, or all those of its runs on several. */
struct site_of_run {
    struct strings nodes;
    char *partition;
    char *account;
};

struct whereabouts {
    struct site_of_run *sites;
    size_t count;
};

/* `nodes`, if not NULL, is the user's own answer. Attempts in `moved` are in rescue-dir. */
struct whereabouts whereabouts_find(const char *job, const char *nodes,
                                    const struct strings *moved);
void whereabouts_free(struct whereabouts *found);
