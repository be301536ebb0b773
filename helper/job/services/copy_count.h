/* Counts what `sstage cp` moves in a job, on any node, in the leader's journal. */
#pragma once

#include "job/state/job.h"

/* In the command. Does nothing outside a job. */
void copy_count_tell_agent(const struct transfer *transfer);
/* In an agent. Returns 1 if the request is another's. */
int copy_count_answer(struct job *job, struct json_object *request, struct error *error);
