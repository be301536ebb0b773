/*
 * Ends an srun that takes no output once its job is over, as behind a pager or after Ctrl-Z. The
 * node would wait for it for EioTimeout, and be drained if UnkillableStepTimeout came first.
 */
#pragma once

/* Forks a process that watches the caller, which is about to become srun, and dies with it. */
void srun_watch_start(const char *job);
