/* Goes on where a killed agent stopped: delivers, closes, and moves what is kept off the node. */
#pragma once

#include "job/state/job.h"

/* Whether a later attempt can have run. It matters where the credentials may not look. */
enum timing {
    TIMING_UNKNOWN,
    TIMING_IN_TIME,
    TIMING_LATE
};

/*
 * Goes on with a stage-out that was killed, until the monotonic `deadline`. Returns false, having
 * sent nothing, if it needs to know the timing.
 */
bool rescue_deliver(struct job *job, double deadline, enum timing timing);
/* Closes the attempt if nobody has, without delivering anything. */
void rescue_close(struct job *job);
/* Moves kept outputs to rescue-dir=, if that is set. They stay where they are if it fails. */
void rescue_move(struct job *job, double deadline);
/* Without the plugin: the same to the working directory, on every node, until told to stop. */
void rescue_move_to_work_dir(struct job *job);
