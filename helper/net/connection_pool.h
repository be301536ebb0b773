/* The connections to one store, which all threads reuse. */
#pragma once

#include "net/connection.h"

#include <pthread.h>

struct connection_pool {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    struct connection *idle; /* most recently used first, so that warm ones are preferred */
    unsigned opened;
    _Atomic double shares_until;
    CURLSH *sessions; /* resuming one spares both sides the certificate */
    pthread_mutex_t sessions_lock;
};

void connection_pool_init(struct connection_pool *pool);
/* `set_up` is given the handle of a new one. */
struct connection *connection_pool_take(struct connection_pool *pool, void (*set_up)(CURL *easy));
/* As connection_await(). A long wait tells the pool that the server is distant. */
void connection_pool_await(struct connection_pool *pool, struct connection *connection,
                           int milliseconds);
void connection_pool_return(struct connection_pool *pool, struct connection *connection);
void connection_pool_close_idle(struct connection_pool *pool);
void connection_pool_free(struct connection_pool *pool);
