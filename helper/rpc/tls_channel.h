/*
 * A connection between two agents of one job: frames over TLS, with a key that only they know.
 * Slurm's own pipes tear lines, give no EOF for a lost node, and are not encrypted.
 */
#pragma once

#include "config/json.h"

#define TLS_KEY_DIGITS 64

struct tls_key {
    char digits[TLS_KEY_DIGITS + 1];
};

struct frame {
    struct json_object *head;
    struct buffer body; /* bulk data, such as a file list */
};

struct tls_channel;

/* On a port that firewalls leave open for srun, if Slurm's configuration names such a range. */
int tls_channel_listen(unsigned *port, struct error *error);
/* Takes `fd` over. `timeout` bounds each wait for the other side. `key` must outlive the channel.
 */
struct tls_channel *tls_channel_accept(int fd, const struct tls_key *key, double timeout,
                                       struct error *error);
/* This side waits without limit: the next request, or the answer to a push, may be days away. */
struct tls_channel *tls_channel_connect(const char *host, const char *port,
                                        const struct tls_key *key, struct error *error);
/*
 * The same in two steps, for a peer that we can do without. The socket's `timeout` bounds the
 * connecting, and the channel's each later wait. The channel takes `fd` over.
 */
int tls_channel_dial(const char *host, const char *port, double timeout, struct error *error);
struct tls_channel *tls_channel_greet(int fd, const struct tls_key *key, double timeout,
                                      struct error *error);
int tls_channel_fd(const struct tls_channel *channel);
void tls_channel_close(struct tls_channel *channel);

/* The body is `shared` and then `own`; either may be NULL. A silent peer gives ERROR_TRANSIENT. */
int tls_channel_send(struct tls_channel *channel, struct json_object *head,
                     const struct buffer *shared, const struct buffer *own, struct error *error);
int tls_channel_receive(struct tls_channel *channel, struct frame *frame, struct error *error);
void frame_free(struct frame *frame);

/* Saves system calls on a channel that carries file contents. poll() then no longer serves. */
void tls_channel_make_bulk(struct tls_channel *channel);
/* Bytes outside any frame. */
int tls_channel_write(struct tls_channel *channel, const struct buffer *bytes, struct error *error);
int tls_channel_read(struct tls_channel *channel, void *bytes, size_t length, struct error *error);
