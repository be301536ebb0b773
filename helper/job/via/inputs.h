/*
 * The inputs in a spool. Each is a directory and a list of its objects, which a task's records
 * link to. It is fetched once, and stays while a task that has not been delivered needs it.
 */
#pragma once

#include "job/via/spool.h"

/* Fetches those of the job's inputs that come from stores, unless they are there. */
int spool_inputs_fetch(const struct spool *spool, const char *task, struct job *job,
                       struct error *error);
/* Once the task is done. `job` is from spool_init_job(). */
void spool_inputs_release(const struct spool *spool, const char *task, const struct job *job);
