/* Tells a command on any of a job's nodes whether the job's script is running. */
#pragma once

#include "job/state/job.h"
#include "rpc/control_socket.h"

/* In the command. False if the agent of $STAGE_DIR cannot be reached. */
bool script_state_is_running(void);
/* In an agent. Returns 1 if the request is another's. */
int script_state_answer(struct job *job, const struct control *control, struct json_object *request,
                        struct json_object *reply, struct error *error);
