/* One stage-out rule on all nodes: decides, removes what is in the way, sends, removes. */
#pragma once

#include "job/stage_out/output_set.h"

struct rule_delivery {
    size_t rule;
    bool may_be_absent; /* although the rule is not optional */
    bool sends_only_logs;
    bool replaces_nothing; /* but logs that have grown */
    bool is_quiet;         /* its outcome is not for the job's log */

    bool is_absent;
    bool has_torn_files;
    struct rule_run *run; /* between the two halves */
};

/* The first half, which leaves out the removals that are in nothing's way. */
int rule_delivery_send(const struct output_set *outputs, struct rule_delivery *delivery,
                       struct error *error);
/* The second, which must follow. Reports the outcome. Fails only if a removal does. */
int rule_delivery_end(struct rule_delivery *delivery, bool may_remove, struct error *error);
