/* Sorts what is in $STAGE_DIR when a job is over: what must stay on the node, and what may go. */
#pragma once

#include "job/state/job.h"

#include <sys/stat.h>

/* Journals store these numbers. */
enum retention {
    KEEP_NOTHING,
    KEEP_DECLARED,
    KEEP_EVERYTHING, /* we cannot tell which other files the outputs depend on */
    KEEP_UNDECLARED, /* no output is left, and the directory goes with its undeclared files */
};

typedef void retention_visitor(void *context, const char *path, const struct stat *status);

/* Decides for this node, records it, and tells the user of undelivered and undeclared files. */
enum retention retention_decide(struct job *job);
/* Whether the script wrote a file that no rule declares. */
bool retention_has_undeclared(struct job *job);
/* Whether what the job declared is kept in this directory, or at least the record of it. */
bool retention_has_declared(const struct journal *journal);
/* Whether the outputs have moved to rescue-dir=, where they expire by the records on the node. */
bool retention_is_in_rescue_dir(const struct job *job);
/* Removes the blocks that the job's mounts cached for it alone. */
void retention_drop_blocks(const struct job *job);
/* Removes from $STAGE_DIR what is not to be kept. */
void retention_prune(struct job *job);
/* The same, and shows each undeclared file that stays. */
void retention_prune_showing(struct job *job, retention_visitor *visit, void *context);
