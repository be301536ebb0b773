/* Removes files at a rule's destination. */
#pragma once

#include "job/changes/changes.h"
#include "job/state/job.h"

/*
 * Those that this node's script removed, as decided, if they are still as the job saw them. With
 * `first`, the ones that are in the way of outputs. Adds their number to `count`.
 */
int delete_removed(struct job *job, size_t rule, bool first, uint64_t *count, struct error *error);

/* For delete=all, on the leader: names below the target. A directory's ends in a slash. */
struct extra_files {
    struct strings in_the_way;
    struct strings others;
};

/* Lists the destination. `sent` holds the keys that some rule has a file for, on any node. */
int delete_find_extra(const struct round *round, size_t rule, const struct u64_map *sent,
                      struct extra_files *extra, struct error *error);
int delete_extra(struct job *job, size_t rule, const struct strings *names, uint64_t *count,
                 struct error *error);
