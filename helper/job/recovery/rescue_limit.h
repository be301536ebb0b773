/*
 * Chooses the undeclared files that leave the node with a job's kept outputs. Most are temporary,
 * and nothing is evicted where they go, so they are bounded.
 */
#pragma once

#include "job/retention/undeclared.h"

struct rescue_limit {
    struct undeclared note; /* for the new place */
    struct u64_map staying;
};

/* Also prunes $STAGE_DIR. */
struct rescue_limit rescue_limit_make(struct job *job);
bool rescue_limit_leaves(const struct rescue_limit *limit, const char *path);
void rescue_limit_free(struct rescue_limit *limit);
