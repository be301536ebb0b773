/*
 * The files that a job's own `sstage cp` commands wrote to a file system, so that its stage-out
 * does not take them for somebody else's. Objects name their writer themselves.
 */
#pragma once

#include "job/state/job.h"

/* For `sstage cp`. Does nothing outside a job. */
struct copy_notes {
    int fd;
    char *writer;
    char *stage_dir;
};

void own_copies_begin(struct copy_notes *notes, struct transfer *transfer);
void own_copies_end(struct copy_notes *notes);

/* For the job: fills in `job->tracking.copied`. */
void own_copies_load(struct job *job);
