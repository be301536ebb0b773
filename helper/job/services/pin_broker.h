/* One commit of each repository for a whole job: the leader keeps them, and the others ask it. */
#pragma once

#include "job/state/job.h"

/* For an agent. */
void pin_broker_connect(struct job *job);
/* For a command: agrees with the agent of the job that it runs in, if there is one. */
void pin_broker_use_agent(struct pins *pins);
/* Returns 1 unless the request is for a commit. */
int pin_broker_answer(struct job *job, struct json_object *request, struct json_object *reply,
                      struct error *error);
