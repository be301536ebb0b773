/*
 * The first node's side of a job's agents: it gives each other node an order and collects the
 * replies. An order that a dying agent took with it is given again to the next, so each must be
 * safe to repeat.
 */
#pragma once

#include "rpc/supervisor.h"

struct fanout_node {
    const char *node;
    struct frame reply;
    bool lost; /* for good, as `failure` explains */
    char *failure;

    struct json_object *order; /* until it is answered */
    const struct buffer *shared;
    struct buffer own;
    bool sent;
    bool introduced;
    unsigned repeats;
    double silent_for;
};

struct fanout {
    struct fanout_node *members;
    size_t count;
    /* What a newly started agent must hear before any order. */
    struct json_object *(*introduce)(void *context, const char *node);

    struct supervisor *supervisor;
    void *context;
    double timeout;
    double polled_at;
    bool cancelling;
};

/* The caller then sets `introduce`. */
struct fanout *fanout_start(const struct supervisor_plan *plan, struct error *error);
/* `shared` must stay until the order is answered; `own` is taken over. Either may be NULL. */
void fanout_request(struct fanout *fanout, size_t member, struct json_object *order,
                    const struct buffer *shared, struct buffer *own);
/* Sends and receives for up to `seconds`. Returns how many orders are still unanswered. */
size_t fanout_poll(struct fanout *fanout, double seconds);
/* Asks the agents to give up their orders. They still reply. */
void fanout_cancel(struct fanout *fanout);
/* The introduction has changed, so all hear it again. */
void fanout_repeat_handshake(struct fanout *fanout);
/* The member's error for its last order, or NULL. */
const char *fanout_failure(const struct fanout_node *member);
void fanout_free(struct fanout *fanout);
