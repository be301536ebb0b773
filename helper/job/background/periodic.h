/* every= on when=always rules: when each is due, and what such a push takes and holds back. */
#pragma once

#include "job/state/job.h"

struct periodic_rule {
    double due;           /* monotonic */
    double waiting_since; /* for the script to finish a save; 0 if it is not */
    double held_since;    /* by a file that stays open; 0 if it is not */
    bool has_said_so;
};

struct periodic {
    struct job *job;
    struct periodic_rule *rules;
    size_t count;
};

/* A push that is ready to be sent. */
struct periodic_push {
    uint64_t snapshot;
    bool *chosen;
    size_t first_held; /* the first rule with a file that is being written, or their count */
    double began;
    bool *due;
};

/* The monotonic time at which a rule is next due, which is infinite if none has a period. */
double periodic_next(struct periodic *periodic);
/* Takes a snapshot of what is due. Returns 1 if there is something to send. */
int periodic_take(struct periodic *periodic, struct periodic_push *push, struct error *error);
/* After each take. If that or the sending failed, the rules are due again within `pause`. */
void periodic_end(struct periodic *periodic, struct periodic_push *push, bool failed, double pause);
void periodic_free(struct periodic *periodic);
