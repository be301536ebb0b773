/* Refuses a job that relies on the $STAGE_DIR of another, which goes when that one ends. */
#pragma once

#include "common/error.h"

/* Paths are absolute. */
int parent_job_check_work_dir(const char *work_dir, struct error *error);
int parent_job_check_path(const char *path, struct error *error);
