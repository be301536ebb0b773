/* Does work on a job in a child process, so that a file system which hangs holds up only that. */
#pragma once

#include "job/state/job.h"

/*
 * Returns what `work` returns, and passes on what it prints. Fails once its transfers have made no
 * progress for `patience` seconds. Call while this process has one thread; afterwards `job` is out
 * of date.
 */
int watched_run(struct job *job, int (*work)(struct job *job), double patience,
                struct error *error);
