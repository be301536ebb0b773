/* Accepts connections, and serves each on a thread of its own so that none can hold up another. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

struct server {
    int listener; /* -1 while it is not running */
    void (*serve)(void *context, int fd);
    void *context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t change;
    struct server_connection *connections;
    size_t count;
    bool stopping;
};

#define SERVER_IDLE ((struct server){.listener = -1})

/* Takes over `listener`, which must block. Reads on a connection time out. Returns -1 with errno
 * set. */
int server_start(struct server *server, int listener, void (*serve)(void *context, int fd),
                 void *context);
/* Waits for the connections in hand. */
void server_stop(struct server *server);
/* The same, but ends their reads first, so that a peer who says nothing causes no delay. */
void server_stop_reading(struct server *server);
/* The same, but ends their writes too. */
void server_cut_off(struct server *server);
