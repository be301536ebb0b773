/* The hooks of `sstage cp`, by which it goes on where the same command was interrupted. */
#pragma once

#include "job/changes/own_copies.h"
#include "job/rerun/record.h"

struct rerun {
    struct transfer *transfer;
    const struct own_copies *own_copies;
    struct record record;
    uint64_t began; /* as files are dated */
    _Atomic uint64_t kept_bytes;

    pthread_mutex_t lock; /* guards the rest */
    bool cannot_open;
    double save_at;
    struct buffer unsaved;
};

/* Sets the transfer's hooks. Call rerun_end() even if this fails. */
int rerun_begin(struct rerun *rerun, struct transfer *transfer, struct engine *engine,
                const struct own_copies *own_copies, struct error *error);
/* Writes down the files that have landed. Call it several times a second. */
void rerun_save(struct rerun *rerun);
/* Keeps or removes the record, and tells the user. Takes what did not move out of the tally. */
void rerun_end(struct rerun *rerun, bool has_succeeded);
