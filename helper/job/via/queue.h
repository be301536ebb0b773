/*
 * The submission's jobs in Slurm's queue. Only dependencies order them, so that none waits for a
 * job that has been killed:
 *
 *   fetch ─afterok─▶ the user's job ─afterany─▶ deliver ─afterany─▶ tidy
 *
 * Arrays at first depend on one another as wholes. Each task that fetches narrows that for its own.
 */
#pragma once

#include "job/via/spool.h"

/* How many of the job's tasks have not ended; -1 if Slurm does not say. */
int queue_count_live(const char *job, struct error *error);
/* Slurm's word for how it stands, or NULL. */
char *queue_state(const char *job);
void queue_cancel(const char *job);
/* As sbatch --wait: returns the highest status of any task, and 1 for one that was killed. */
int queue_wait(const char *job);
/* Sets a field, such as "Dependency", of a job that has not started. */
int queue_update(const char *job, const char *field, const char *value, struct error *error);

/* Lets the task go on by itself. Returns the number that the user's task has as a job. */
char *queue_link_task(const struct spool *spool, uint64_t task, struct error *error);
/* Holds later fetches back while the spool has enough tasks that wait. */
void queue_limit_fetching(const struct spool *spool);
/* If all of the user's array has ended, cancels the tasks that are left with nothing to do. */
void queue_cancel_idle_tasks(const struct spool *spool);
