/* Fills $STAGE_DIR, and meanwhile checks that the outputs could be delivered. */
#pragma once

#include "job/services/credential_broker.h"
#include "job/services/space_broker.h"

/* Reports each rule. On success, `launch` says how to start the script. */
int stage_in(struct job *job, struct space *space, struct credential_broker *credentials,
             struct script_env *script_env);
