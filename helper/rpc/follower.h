/* The other nodes' side: carries out the first node's orders, and shows meanwhile that it lives. */
#pragma once

#include "rpc/supervisor.h"

#include <stdatomic.h>

struct follower {
    const char *node;
    /* Hears an introduction, which gets no reply. If it fails, so does the next order. */
    int (*meet)(void *context, struct json_object *introduction, struct error *error);
    int (*obey)(void *context, const struct frame *order, struct frame *reply, struct error *error);
    void *context;
    atomic_bool cancelled; /* the order in hand should be given up */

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
