/* `sstage recover` for a job of `sstage submit --via`, whose outputs may wait in its spool. */
#pragma once

#include "job/recovery/recover.h"
#include "job/via/spool.h"

struct via_recovery {
    char *user_job;     /* the one that ran the script; NULL if the job is none of --via's */
    struct spool spool; /* with no directory, if it is gone */
    const char *kept;   /* the directory that its job kept, if that is what was named */
    bool is_one_task;
    uint64_t task;
};

/* `job` is the id of any of the jobs, a path in the spool, or a kept directory. */
void via_recovery_find(struct via_recovery *recovery, const char *job);
/* Whether the job that ran the script may keep anything on its nodes that the request is about. */
bool via_recovery_needs_nodes(const struct via_recovery *recovery,
                              const struct recovery_options *options);
/* They were searched, and keep nothing. */
void via_recovery_note_nodes_empty(const struct via_recovery *recovery);
/* After the nodes. A delivery runs as a job in the partition of --via. */
enum recovery via_recovery_run(const struct via_recovery *recovery,
                               const struct recovery_options *options, char **srun_options);
void via_recovery_free(struct via_recovery *recovery);
