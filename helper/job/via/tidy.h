/* The job that comes last, however the others have ended, and leaves only what is undelivered. */
#pragma once

#include "job/via/spool.h"

/* Cancels what has outlived the job that delivers. Also tidies the user's other finished spools. */
void tidy_run(const struct spool *spool);
/* None of the spool's jobs may be under way. */
void tidy_spool(const struct spool *spool);
