/* Sends this node's files of one stage-out rule, as has been decided for each. */
#pragma once

#include "job/changes/changes.h"
#include "job/state/job.h"

/* After a file was found half written, its rule and the later ones send only what is harmless. */
enum restraint {
    SEND_ALL,
    SEND_NEW_AND_GROWN, /* nothing is replaced, but a log that only grew */
    SEND_LOGS,          /* what only grew, or is new and was still being written */
};

void send_rule_here(const struct round *round, size_t rule, enum restraint restraint,
                    struct transfer *transfer);
