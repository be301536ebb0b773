/* Guesses whether an output that is open for writing is a log, whose start is of use. */
#pragma once

#include "job/state/job.h"

enum open_file {
    OPEN_UNFINISHED,
    OPEN_LOG,
    OPEN_IDLE,    /* new, and empty for a while, like a log whose writer buffers */
    OPEN_LASTING, /* open for longer than a save takes, so nothing waits for it */
};

/* `key` is that of its destination. The baselines must be loaded. From any thread. */
enum open_file open_file_judge(struct job *job, const struct entry *entry, uint64_t key);
