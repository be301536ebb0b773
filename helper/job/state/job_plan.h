/* What an attempt is to move: its rules, expanded for this node, and the settings for them. */
#pragma once

#include "common/settings.h"
#include "job/state/identity.h"
#include "plan/plan.h"

struct job_plan {
    struct settings settings;
    struct plan declared;         /* with its patterns; only the leader has it */
    struct pattern_values values; /* for those patterns */
    struct plan expanded;
    struct route *routes; /* one for each expanded rule */
    size_t count;
    struct strings variables;      /* for the script, from a sample sheet */
    struct strings path_variables; /* the same, relative to $STAGE_DIR */
    struct strings shared_targets; /* that every task of the job's array would write */
    struct buffer shared_rules;    /* a '1' for each rule whose target other tasks write to */
};

/* The job's values, overridden by "NAME=VALUE ...". The caller frees their `overrides`. */
struct pattern_values job_values_with(const struct job_plan *plan, const char *assignments);
/* Once the plan is expanded. */
int job_find_routes(const struct job_identity *identity, struct job_plan *plan,
                    struct error *error);
/* The plan for a follower's node. */
int job_expand_for(const struct job_plan *plan, const char *node, struct plan *for_node,
                   struct error *error);
bool job_source_depends_on_node(const struct job_plan *plan, size_t rule);
/* NULL if the job has no marker. */
const struct route *job_marker(const struct job_plan *plan);
bool job_shares_target(const struct job_plan *plan, size_t rule);
void job_plan_free(struct job_plan *plan);
