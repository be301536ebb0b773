/* After a job: resumes a stage-out that was killed, as the user, and has the directory cleaned. */
#pragma once

#include "common/settings.h"

/* Always returns within rescue-timeout, and before Slurm would give up on the epilog. */
void epilog_run(uint32_t job_id, const struct settings *settings);
