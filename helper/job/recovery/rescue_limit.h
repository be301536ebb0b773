/*
 * Chooses the undeclared files that leave the node with a job's kept outputs. Most are temporary,
 * and nothing gives way where they go, so they are bounded.
 */
#pragma once

#include "job/recovery/undeclared.h"

struct move_choice {
    struct undeclared note; /* for the new place */
    struct ledger staying;
};

/* Also prunes $STAGE_DIR. */
struct move_choice move_choice_make(struct job *job);
bool move_choice_leaves(const struct move_choice *choice, const char *path);
void move_choice_free(struct move_choice *choice);
