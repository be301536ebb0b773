/* Serves the leader's requests on another node, and sends heartbeats meanwhile. */
#pragma once

#include "rpc/supervisor.h"

#include <stdatomic.h>

struct follower {
    const char *node;
    /* Handles a handshake, which gets no reply. If it fails, so does the next request. */
    int (*handle_handshake)(void *context, struct json_object *handshake, struct error *error);
    int (*handle_request)(void *context, const struct frame *request, struct frame *reply,
                          struct error *error);
    void *context;
    atomic_bool cancelled; /* the request in hand should be given up */

    char *host;
    char *port;
    struct tls_key key;
};

/* Reads from the environment how to reach the first node. */
int follower_init(struct follower *follower, struct error *error);
/* Until the first node hangs up. Messages go to it instead of to standard error. */
int follower_serve(struct follower *follower, struct error *error);
/* Passes a request on to the first node's agent, from any thread. */
struct json_object *follower_ask(const struct follower *follower, struct json_object *request,
                                 struct error *error);
void follower_free(struct follower *follower);
