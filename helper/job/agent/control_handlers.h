/* What an agent does for `sstage push` and `sstage out`. */
#pragma once

#include "rpc/control_socket.h"

/* A control_handler; its context is the job. */
int control_handlers_handle(void *job, struct json_object *request, struct json_object *reply,
                            struct error *error);
