/*
 * The files that a job's own `sstage cp` commands wrote to a file system, so that its stage-out
 * does not take them for somebody else's. Objects carry an attempt id instead.
 */
#pragma once

#include "job/state/job.h"

/* For `sstage cp`. Does nothing outside a job. */
struct own_copies {
    int fd;
    char *attempt_id;
    char *stage_dir;
};

void own_copies_begin(struct own_copies *notes, struct transfer *transfer);
void own_copies_note(const struct own_copies *notes, const struct entry *entry);
void own_copies_end(struct own_copies *notes);

/* For the job: fills in `job->tracking.copied`. */
void own_copies_load(struct job *job);
