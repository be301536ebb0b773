/* The agent on each of a job's nodes but the first. */
#pragma once

#include "job/agent/agent.h"

/* Serves until the first node hangs up. The job is initialised, and knows its node. */
int follower_run(struct agent *agent, const char *directory, struct error *error);
