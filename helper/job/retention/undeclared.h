/*
 * The note in a failed job's directory on the files there that no rule declared. Unlike the
 * journal, it is quick to read and needs no lock.
 */
#pragma once

#include "job/state/job.h"

#define UNDECLARED_NOTE "undeclared"

struct undeclared {
    uint64_t files;
    uint64_t bytes;
    struct disk_usage to_gain; /* by their removal; zero where they are never evicted */
    uint64_t left_on_node;     /* in a directory that has moved: the files that did not */
    uint64_t noted_at;
};

/* Prunes $STAGE_DIR, and notes the undeclared files that stay. From then on they can be evicted. */
void undeclared_settle(struct job *job);
bool undeclared_write(const char *directory, const struct undeclared *note);
bool undeclared_read(const char *directory, struct undeclared *note);
/* Tells the user what the note says, if there is one. The job's journal need not be open. */
void undeclared_tell(const struct job_identity *identity, bool is_copying);
