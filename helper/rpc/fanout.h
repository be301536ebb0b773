/*
 * Sends the leader's requests to the followers, and collects their replies.
 * If a follower dies, its request goes again to its replacement, so each must be safe to repeat.
 */
#pragma once

#include "rpc/supervisor.h"

struct fanout_node {
    const char *node;
    struct frame reply;
    bool lost; /* for good, as `failure` explains */
    char *failure;

    struct json_object *request; /* until it is answered */
    const struct buffer *shared;
    struct buffer own;
    bool sent;
    bool had_handshake;
    unsigned repeats;
    double silent_for;
};

struct fanout {
    struct fanout_node *followers;
    size_t count;
    /* Makes the handshake, which a newly started follower gets before any request. */
    struct json_object *(*make_handshake)(void *context, const char *node);

    struct supervisor *supervisor;
    void *context;
    double timeout;
    double polled_at;
    bool cancelling;
};

/* The caller then sets `make_handshake`. */
struct fanout *fanout_start(const struct supervisor_plan *plan, struct error *error);
/* `shared` must stay until the request is answered; `own` is taken over. Either may be NULL. */
void fanout_request(struct fanout *fanout, size_t index, struct json_object *request,
                    const struct buffer *shared, struct buffer *own);
/* Sends and receives for up to `seconds`. Returns how many requests are still unanswered. */
size_t fanout_poll(struct fanout *fanout, double seconds);
/* Asks the followers to give up their requests. They still reply. */
void fanout_cancel(struct fanout *fanout);
/* The handshake has changed, so all get it again. */
void fanout_repeat_handshake(struct fanout *fanout);
/* The follower's error for its last request, or NULL. */
const char *fanout_failure(const struct fanout_node *follower);
void fanout_free(struct fanout *fanout);
