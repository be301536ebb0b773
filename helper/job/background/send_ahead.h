/*
 * every= on a rule that is not when=always: moves this node's finished files to where nobody sees
 * them. Stage-out then resumes each with its last step, if it is still the same.
 */
#pragma once

#include "engine/workers/alarm.h"
#include "job/snapshot/change_watch.h"
#include "job/state/job.h"

struct send_ahead {
    struct job *job;
    struct alarm alarm;
    struct change_watch watch;
    struct schedule *schedules; /* for each rule */
    bool has_failed;
};

void send_ahead_init(struct send_ahead *ahead, struct job *job);
/* Tells the user of each log that has every= and is not pushed, which is probably a slip. */
void send_ahead_mention_logs(const struct job *job);
/* Does nothing if no rule asks for it. The plan must not change until it is stopped. */
void send_ahead_start(struct send_ahead *ahead);
/* What is on its way can be resumed. */
void send_ahead_stop(struct send_ahead *ahead);
