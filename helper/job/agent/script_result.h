/* Whether a script succeeded: exit status 0 alone does not say so. */
#pragma once

#include "job/agent/script.h"
#include "job/state/job.h"

/* How many processes of our memory cgroup the kernel has killed so far. */
uint64_t script_result_count_oom_kills(void);
/*
 * Says why in the log if a script that exited 0 did not succeed. `superseded` is set if the job
 * may have moved on to another attempt.
 */
enum verdict script_result_decide(const struct job_identity *identity, const struct script *script,
                                  uint64_t oom_kills_before, bool *superseded);
