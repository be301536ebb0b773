/* The life of the leader: stage in, release the script, wait for it, stage out. */
#pragma once

#include "job/agent/agent.h"
#include "job/agent/script.h"

/* The job is prepared and its directory exists. Returns the job's status, as waitpid() would. */
int leader_run(struct agent *agent, struct script *script);
