/* What an agent does for `sstage push` and `sstage out`. */
#pragma once

#include "rpc/control_socket.h"

/* A control_handler; its context is the agent. */
int control_handlers_handle(void *agent, struct json_object *request, struct json_object *reply,
                            struct error *error);
