/* The job that comes after the user's: delivers from the spool in order, with the marker last. */
#pragma once

#include "job/via/spool.h"

/*
 * Returns the exit status, which is 0 only if the user's job succeeded and all is delivered. With
 * `is_recovery`, it is 0 if nothing is left to deliver.
 */
int deliver_run(const struct spool *spool, uint64_t task, bool is_recovery);
