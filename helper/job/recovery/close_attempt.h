/* Ends an attempt on all its nodes, and tells the user where its outputs are kept. */
#pragma once

#include "common/audit.h"
#include "job/recovery/retention.h"

/* Ends the attempt, with `state` as the outcome of stage-out so far, and reports the token. */
void keep_close(struct job *job, enum audit_state state);
/* The same on another node, once it has taken stock. */
void keep_close_member(struct job *job, bool any_node_keeps);
/* Once scratch has been pruned: makes what is kept outlast a power cut, and records that. */
void keep_sync(struct job *job);
/* Says where the kept outputs are, until when, and how to get them. */
void keep_announce(const struct job *job, const char *directory);
