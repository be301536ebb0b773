/*
 * The first node's side of a job's agents: it gives each other node an order and collects the
 * replies. An order that a dying agent took with it is given again to the next, so each must be
 * safe to repeat.
 */
#pragma once

#include "rpc/supervisor.h"

struct team_member {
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

struct team {
    struct team_member *members;
    size_t count;
    /* What a newly started agent must hear before any order. */
    struct json_object *(*introduce)(void *context, const char *node);

    struct porter *porter;
    void *context;
    double patience;
    double polled_at;
    bool cancelling;
};

/* The caller then sets `introduce`. */
struct team *team_start(const struct porter_plan *plan, struct error *error);
/* `shared` must stay until the order is answered; `own` is taken over. Either may be NULL. */
void team_order(struct team *team, size_t member, struct json_object *order,
                const struct buffer *shared, struct buffer *own);
/* Sends and receives for up to `seconds`. Returns how many orders are still unanswered. */
size_t team_poll(struct team *team, double seconds);
/* Asks the agents to give up their orders. They still reply. */
void team_cancel(struct team *team);
/* The introduction has changed, so all hear it again. */
void team_reintroduce(struct team *team);
/* The member's error for its last order, or NULL. */
const char *team_failure(const struct team_member *member);
void team_free(struct team *team);
