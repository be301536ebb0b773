/* Sends a running job back to the queue, and keeps it off nodes. */
#pragma once

#include "common/error.h"
#include "common/text.h"

/* `job` is "12" or "12_3". Fails, with the reason, unless the job runs and may be requeued. */
int requeue_check(const char *job, struct error *error);
/*
 * The job's --exclude with `nodes` added. NULL if the job asked for one of them, or if fewer than
 * `needed` other nodes are known to suit it. `memory` is what it has on each. Ask while it runs.
 */
char *requeue_exclusion(const char *job, const struct strings *nodes, size_t needed,
                        uint64_t memory);
int requeue_now(const char *job, struct error *error);
/* Slurm allows this only once the job is pending. */
int requeue_exclude(const char *job, const char *exclusion, struct error *error);
