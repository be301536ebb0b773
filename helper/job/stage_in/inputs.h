/* Fetches this node's inputs into $STAGE_DIR. */
#pragma once

#include "cache/cache_hooks.h"
#include "common/script_env.h"
#include "job/services/space_broker.h"
#include "job/stage_in/mounts.h"
#include "job/stage_in/sharing.h"

struct inputs {
    struct job *job;
    struct space_broker *space;
    struct mounts *mounts;
    char **local_paths;         /* for env= */
    struct transfer *transfers; /* one for each rule: inputs move, and outputs are checked */
    struct input *by_rule;
    struct sharing *sharing; /* these two are set if nodes pass inputs to one another */
    struct json_object *sharing_part;

    struct stat logs[2];
    size_t log_count;
    struct reservation_client reservation_client;
    struct space_wait wait;
    _Atomic uint64_t found_bytes;
};

void inputs_init(struct inputs *inputs, struct job *job, struct space_broker *space,
                 struct mounts *mounts);
/* Whether the entry is the job's own log, which is never staged in. */
bool inputs_is_log(const struct inputs *inputs, const struct entry *entry);
/*
 * Fills $STAGE_DIR. An input whose manifest has records takes those; `manifests` may be NULL. On
 * success, `script_env` says how to start the script, and is saved for later steps. The error
 * is of the kind ERROR_NO_SPACE only if others hold the scratch space, and nothing else is wrong.
 */
int inputs_fetch(struct inputs *inputs, const struct manifest *manifests,
                 struct script_env *script_env, struct error *error);
void inputs_free(struct inputs *inputs);
