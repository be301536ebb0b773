/* What the leader has every node do with its snapshots. */
#pragma once

#include "job/background/take.h"
#include "rpc/tls_channel.h"

/* Sets `changed` for each of the `asked` rules that any node must look at again. */
int snapshot_steps_find_changed(struct job *job, const bool *asked, bool *changed,
                                struct error *error);
int snapshot_steps_take(struct job *job, const struct take *take, struct take_result *result,
                        struct error *error);
/* Returns 1 if one of these rules must be taken again. Only the first's files may have changed. */
int snapshot_steps_are_outdated(struct job *job, uint64_t snapshot, const bool *rules,
                                struct error *error);
/* `settled`, which may be NULL, has the rules that need no push until they change. */
void snapshot_steps_drop(struct job *job, uint64_t snapshot, const bool *settled);
/* Drops all, and puts back in $STAGE_DIR what the script removed and they still owe. */
void snapshot_steps_give_up(struct job *job);

/* On a follower: carries out a REQUEST_SNAPSHOT. */
int snapshot_steps_handle(struct job *job, const struct frame *request, struct frame *reply,
                          struct error *error);
