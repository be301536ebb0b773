/* The agent on each of a job's nodes but the first. */
#pragma once

#include "job/state/job.h"

/* Serves until the first node hangs up. The job is initialised, and knows its node. */
int follower_run(struct job *job, const char *directory, struct error *error);
