/* --dry-run: prints what a job would move, and moves nothing. */
#pragma once

#include "job/state/job.h"

int dry_run_print(struct job *job, struct error *error);
