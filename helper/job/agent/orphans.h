/* Ends what a script left running, so that nothing writes to its outputs while they are sent. */
#pragma once

#include "job/state/job.h"

void orphans_end(struct job *job, pid_t spared);
