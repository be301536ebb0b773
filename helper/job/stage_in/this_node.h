/* This node's part of stage-in. */
#pragma once

#include "common/script_env.h"
#include "job/state/job.h"

struct intake {
    struct job *job;
    struct transfer *transfers; /* one for each rule: inputs move, and outputs are checked */
    struct input *inputs;

    struct stat logs[2];
    size_t log_count;
    struct allowance allowance;
    _Atomic uint64_t found_bytes;
};

void intake_init(struct intake *intake, struct job *job);
/* Whether the entry is the job's own log, which is never staged in. */
bool intake_is_log(const struct intake *intake, const struct entry *entry);
/*
 * Fills $STAGE_DIR. An input whose roster has records takes those; `rosters` may be NULL. On
 * success, `launch` says how to start the script, and is saved for later steps.
 */
int intake_run(struct intake *intake, const struct roster *rosters, struct launch *launch,
               struct error *error);
void intake_free(struct intake *intake);
