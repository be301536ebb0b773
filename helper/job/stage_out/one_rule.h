/* One stage-out rule on all nodes: decides, removes what is in the way, sends, removes. */
#pragma once

#include "job/stage_out/output_set.h"

struct rule_delivery {
    size_t rule;
    bool may_be_absent; /* although the rule is not optional */
    bool sends_only_logs;

    bool is_absent;
    bool has_torn_files;
};

/* Reports the outcome. */
int rule_delivery_run(const struct output_set *outputs, struct rule_delivery *delivery,
                      struct error *error);
