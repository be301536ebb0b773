/* Another node of the job, and connecting to it. */
#pragma once

#include "common/settings.h"
#include "rpc/tls_channel.h"

struct peer {
    size_t number;
    const char *node;
    const char *host; /* NULL if it does not listen */
    unsigned port;
};

/* How long a peer that sends heartbeats may be silent before we do without it. */
double peer_patience(const struct settings *settings);
/* A connected socket, within seconds. */
int peer_dial(const struct peer *peer, struct error *error);
/* Waits until the peer has the manifests itself, unless `should_stop` ends that. */
int peer_fetch_manifests(const struct peer *peer, const struct tls_key *key, double timeout,
                         bool (*should_stop)(void *context), void *context,
                         struct buffer *manifests, struct error *error);
