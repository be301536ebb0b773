/* The leader's pushes, one at a time and in order: asked for, queued by --no-wait, and periodic. */
#pragma once

#include "engine/workers/alarm.h"
#include "job/background/periodic.h"

struct queued_push {
    uint64_t snapshot;
    bool *chosen;
    size_t rule_count; /* when it was taken */
    bool is_being_sent;
};

struct pusher {
    struct job *job;
    struct alarm alarm;
    /* These are locked in this order. */
    pthread_mutex_t turn;   /* for a round, any request to the followers, or a change of the plan */
    pthread_mutex_t taking; /* for a snapshot, so that they are sent in the order of their times */
    pthread_mutex_t lock;   /* for the queue */
    struct queued_push *queue;
    size_t queued;

    struct periodic periodic;
    double retry_at;
    unsigned failures; /* in a row */
    char *last_failure;
};

void pusher_init(struct pusher *pusher, struct job *job);
/* When the script starts, and after a rule was added. */
void pusher_start(struct pusher *pusher);
/* These two are called one at a time. `chosen` has the rules. */
int pusher_push(struct pusher *pusher, const bool *chosen, bool may_be_absent, struct error *error);
/* Returns once the script can no longer spoil what is to be sent. */
int pusher_queue(struct pusher *pusher, const bool *chosen, bool may_be_absent,
                 struct error *error);
/* When the script has ended, and the job's transfers have been told to stop. */
void pusher_stop(struct pusher *pusher);
/* Before stage-out: sends what is queued, if it may. What is not sent is left to stage-out. */
void pusher_finish(struct pusher *pusher, bool may_send);
void pusher_free(struct pusher *pusher);
