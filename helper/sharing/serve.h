/*
 * Serves the job's other nodes during stage-in. A connection asks either for the manifests, or for
 * a set of pieces, which then go out in the order in which this node comes by them.
 */
#pragma once

#include "engine/engine.h"
#include "net/server.h"
#include "rpc/tls_channel.h"
#include "sharing/holdings.h"

/* In a request: it is for the manifests. In an answer: its body holds them. */
#define MANIFESTS_KEY "manifests"
/* Otherwise the request's body has a bit for each piece, the first in the low bit. */
#define PIECE_COUNT_KEY "pieces"

struct piece_server {
    struct server server;
    const struct tls_key *key;
    struct engine *engine;
    atomic_bool stopping;

    pthread_mutex_t lock; /* guards the rest, which peers wait for */
    pthread_cond_t change;
    const struct buffer *manifests;
    struct holdings *holdings;
};

void serve_init(struct piece_server *server, struct engine *engine);
/* Returns the port, or 0. */
unsigned serve_start(struct piece_server *server, const struct tls_key *key, struct error *error);
/* Both must stay until serve_stop(). */
void serve_manifests(struct piece_server *server, const struct buffer *manifests);
void serve_holdings(struct piece_server *server, struct holdings *holdings);
/* Closes the port and every connection. */
void serve_stop(struct piece_server *server);
