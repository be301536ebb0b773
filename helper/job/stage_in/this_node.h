/* This node's part of stage-in. */
#pragma once

#include "cache/cache_hooks.h"
#include "common/script_env.h"
#include "job/services/space_broker.h"

struct node_stage_in {
    struct job *job;
    struct space *space;
    struct transfer *transfers; /* one for each rule: inputs move, and outputs are checked */
    struct input *inputs;

    struct stat logs[2];
    size_t log_count;
    struct reservation_client reservation_client;
    _Atomic uint64_t found_bytes;
};

void node_stage_in_init(struct node_stage_in *intake, struct job *job, struct space *space);
/* Whether the entry is the job's own log, which is never staged in. */
bool node_stage_in_is_log(const struct node_stage_in *intake, const struct entry *entry);
/*
 * Fills $STAGE_DIR. An input whose roster has records takes those; `rosters` may be NULL. On
 * success, `launch` says how to start the script, and is saved for later steps.
 */
int node_stage_in_run(struct node_stage_in *intake, const struct manifest *manifests,
                      struct script_env *script_env, struct error *error);
void node_stage_in_free(struct node_stage_in *intake);
