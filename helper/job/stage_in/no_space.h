/* What a job does when others hold the space for its inputs: it waits, then goes back to the queue.
 */
#pragma once

#include "job/state/job.h"

/* As `begin` of struct space_wait, for a job. A job that can go back waits less. */
double no_space_begin_wait(void *job);
/* Sends the job back to the queue, to avoid `nodes` if it can. Says why if it does not. */
bool no_space_requeue(struct job *job, const struct strings *nodes);
