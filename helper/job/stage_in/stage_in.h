/* Stage-in on all nodes: fills $STAGE_DIR, and checks that the outputs could be delivered. */
#pragma once

#include "job/services/credential_broker.h"
#include "job/services/space_broker.h"
#include "job/stage_in/mounts.h"

/*
 * Reports each rule. On success, `script_env` says how to start the script. If it failed only
 * because others hold the scratch space, `full_nodes` says where.
 */
int stage_in(struct job *job, struct space_broker *space, struct mounts *mounts,
             struct credential_broker *credentials, struct script_env *script_env,
             struct strings *full_nodes);
