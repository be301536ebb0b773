/* The life of a follower, the agent on each node but the leader's: it handles requests. */
#pragma once

#include "job/agent/agent.h"

/* Serves until the leader hangs up. The job is initialised, and knows its node. */
int follower_run(struct agent *agent, const char *directory, struct error *error);
