/* Ends an attempt on all its nodes, and tells the user where its outputs are kept. */
#pragma once

#include "common/audit.h"
#include "job/retention/retention.h"

/* Ends the attempt, with `state` as the outcome of stage-out so far, and reports the token. */
void close_attempt(struct job *job, enum audit_state state);
/* The same on a follower, after retention_decide(). */
void close_attempt_on_follower(const struct job_identity *identity, struct journal *journal,
                               bool any_node_keeps);
/* Once scratch has been pruned: makes what is kept outlast a power cut, and records that. */
void close_attempt_sync(struct journal *journal);
/* Says where the kept outputs are, until when, and how to get them. */
void close_attempt_announce(const struct job_identity *identity, const struct journal *journal,
                            const char *directory);
