/*
 * The id with which an attempt marks what it writes: "MILLISECONDS-RANDOM[-PART][@ARRAY_TASK]".
 * PART tells its nodes and its `sstage cp` commands apart.
 */
#pragma once

#include "job/state/job.h"

enum authorship {
    AUTHOR_STRANGER,
    AUTHOR_THIS_ATTEMPT,
    AUTHOR_OWN_COPY, /* an `sstage cp` of this attempt */
    AUTHOR_SIBLING,  /* another task of the same array */
};

/* For a new attempt, once the job's id is set. */
void attempt_id_set(struct job_identity *identity);
char *attempt_id_for_node(const struct job_identity *identity, const char *node);
char *attempt_id_for_copy(const struct job_identity *identity);
/* For what a node sends while the others are out of reach, and which they must not replace. */
char *attempt_id_when_alone(const struct job_identity *identity);

/* In nanoseconds since the epoch. */
uint64_t attempt_id_began(const char *attempt_id);
enum authorship attempt_id_compare(const struct job *job, const char *attempt_id);
