/*
 * A connection between two agents of one job: frames over TLS, with a key that only they know.
 * Slurm's own pipes tear lines, give no EOF for a lost node, and are not encrypted.
 */
#pragma once

#include "config/json.h"

#define LINK_KEY_DIGITS 64

struct link_key {
    char digits[LINK_KEY_DIGITS + 1];
};

struct frame {
    struct json_object *head;
    struct buffer body; /* bulk data, such as a file list */
};

struct link;

/* On a port that firewalls leave open for srun, if Slurm's configuration names such a range. */
int link_listen(unsigned *port, struct error *error);
/* Takes `fd` over. `patience` bounds each wait for the other side. `key` must outlive the link. */
struct link *link_accept(int fd, const struct link_key *key, double patience, struct error *error);
/* This side waits without limit: the next order, or the answer to a push, may be days away. */
struct link *link_connect(const char *host, const char *port, const struct link_key *key,
                          struct error *error);
int link_fd(const struct link *link);
void link_close(struct link *link);

/* The body is `shared` and then `own`; either may be NULL. A silent peer gives ERROR_TRANSIENT. */
int link_send(struct link *link, struct json_object *head, const struct buffer *shared,
              const struct buffer *own, struct error *error);
int link_receive(struct link *link, struct frame *frame, struct error *error);
void frame_free(struct frame *frame);
