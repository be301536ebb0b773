/* Sends this node's files of one stage-out rule, as has been decided for each. */
#pragma once

#include "job/stage_out/sender.h"

void send_rule_here(const struct round *round, size_t rule, enum restraint restraint,
                    struct transfer *transfer);
