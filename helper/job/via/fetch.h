/* The job that comes before the user's: checks its destinations, and fetches its inputs. */
#pragma once

#include "job/via/spool.h"

/* In the task's directory. The job that delivers shows it. */
#define FETCH_LOG "fetch.log"

/* Returns the exit status. Cancels the user's task, unless that is to run. */
int fetch_run(const struct spool *spool, uint64_t task);
