#include "sharing/peer.h"

#include "sharing/serve.h"

#include <sys/param.h>

/* A firewall that drops packets costs each job this much. It allows for one lost packet. */
#define CONNECT_SECONDS 2
#define LEAST_PATIENCE 2.0
#define SHARE_OF_STALL_TIMEOUT 6

double peer_patience(const struct settings *settings)
{
    return MAX(settings->stall_seconds / SHARE_OF_STALL_TIMEOUT, LEAST_PATIENCE);
}

int peer_dial(const struct peer *peer, struct error *error)
{
    if (!peer->host || !peer->port)
        return error_set(error, "it could not open a port");
    AUTO_FREE char *port = text_format("%u", peer->port);
    int fd = tls_channel_dial(peer->host, port, CONNECT_SECONDS, error);
    return fd < 0 ? error_prefix(error, "cannot connect") : fd;
}

int peer_fetch_manifests(const struct peer *peer, const struct tls_key *key, double timeout,
                         bool (*should_stop)(void *context), void *context,
                         struct buffer *manifests, struct error *error)
{
    int fd = peer_dial(peer, error);
    struct tls_channel *channel = fd < 0 ? NULL : tls_channel_greet(fd, key, timeout, error);
    AUTO_JSON struct json_object *request = json_object_new_object();
    json_set_flag(request, MANIFESTS_KEY, true);
    struct frame answer = {0};
    int result = channel ? tls_channel_send(channel, request, NULL, NULL, error) : -1;
    while (result == 0 && !json_flag(answer.head, MANIFESTS_KEY))
        result = should_stop(context) ? error_set_kind(error, ERROR_CANCELLED, "interrupted")
                                      : tls_channel_receive(channel, &answer, error);
    if (result == 0) {
        *manifests = answer.body;
        answer.body = (struct buffer){0};
    }
    frame_free(&answer);
    tls_channel_close(channel);
    return result;
}
