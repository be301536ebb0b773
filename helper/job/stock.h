/* Sorts what is in $STAGE_DIR when a job is over: what must stay on the node, and what may go. */
#pragma once

#include "job/job.h"

/* Journals store these numbers. */
enum keep {
    KEEP_NOTHING,
    KEEP_DECLARED,
    KEEP_EVERYTHING, /* we cannot tell which other files the outputs depend on */
};

/* Decides for this node, records it, and tells the user of undelivered and undeclared files. */
enum keep stock_take(struct job *job);
/* Whether the script wrote a file that no rule declares. */
bool stock_has_undeclared(struct job *job);
/* Removes from $STAGE_DIR what is not to be kept. */
void stock_prune(struct job *job);
