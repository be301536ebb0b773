/* One libcurl handle, the socket that it keeps open, and the waiting on that socket. */
#pragma once

#include "common/text.h"

#include <curl/curl.h>
#include <poll.h>
#include <stdbool.h>

/* The resolver's, and one for each address family while it connects. */
#define MOST_SOCKETS 8

/* A multi handle of its own lets each thread wait on its own socket, and share no lock. */
struct connection {
    CURL *easy;
    CURLM *multi;
    struct pollfd sockets[MOST_SOCKETS];
    size_t socket_count;
    bool takes_cookies;
    char failure[CURL_ERROR_SIZE];
    struct connection *next;
};

struct connection *connection_new(void);
void connection_free(struct connection *connection);

/* Starts the exchange that `easy` describes. */
void connection_begin(struct connection *connection);
/* Waits until there is something to do, or this long. Returns whether there is. */
bool connection_await(struct connection *connection, int milliseconds);
/* Does it. Returns true once the exchange has ended, and sets `result`. */
bool connection_advance(struct connection *connection, CURLcode *result);
void connection_end(struct connection *connection);

/* The next exchange has these cookies and no others. NULL stands for none. */
void connection_set_cookies(struct connection *connection, const struct strings *cookies);
/* Replaces `cookies` by those that the exchange has left. */
void connection_get_cookies(struct connection *connection, struct strings *cookies);

/* Once the server has begun to reply: takes several TLS records from the socket at once. */
void connection_read_ahead(struct connection *connection);
