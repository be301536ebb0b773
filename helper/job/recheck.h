/*
 * Before a late delivery builds on files that landed earlier: are they still ours? They may have
 * left scratch by then, so the journal holds what each should look like.
 */
#pragma once

#include "job/output.h"

/* Records in the journal that the file has been delivered to the place with this key. */
void recheck_note(const struct output *output, const struct entry *entry, uint64_t key);
/* Fails if such a file of this node was replaced, or is gone and cannot be sent again. */
int recheck_here(struct job *job, struct error *error);
/* The same on every node. */
int recheck_everywhere(struct job *job, struct error *error);
