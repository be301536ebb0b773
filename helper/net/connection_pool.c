#include "net/connection_pool.h"

#include "common/clock.h"
#include "common/memory.h"

/*
 * A handshake costs as much as a dozen requests to a near server. So the first requests share a
 * few connections, until that has gone on for a while or the server keeps one of them waiting.
 */
#define FEW_CONNECTIONS 2
#define SHARING_SECONDS 0.03
#define NEAR_MILLISECONDS 3

void connection_pool_init(struct connection_pool *pool)
{
    *pool = (struct connection_pool){0};
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->returned, NULL);
    pthread_mutex_init(&pool->sessions_lock, NULL);
}

static void lock_sessions(CURL *easy, curl_lock_data data, curl_lock_access access, void *lock)
{
    (void)easy, (void)data, (void)access;
    pthread_mutex_lock(lock);
}

static void unlock_sessions(CURL *easy, curl_lock_data data, void *lock)
{
    (void)easy, (void)data;
    pthread_mutex_unlock(lock);
}

static void share_sessions(struct connection_pool *pool, CURL *easy)
{
    pthread_mutex_lock(&pool->lock);
    if (!pool->sessions) {
        pool->sessions = memory_checked(curl_share_init());
        curl_share_setopt(pool->sessions, CURLSHOPT_LOCKFUNC, lock_sessions);
        curl_share_setopt(pool->sessions, CURLSHOPT_UNLOCKFUNC, unlock_sessions);
        curl_share_setopt(pool->sessions, CURLSHOPT_USERDATA, &pool->sessions_lock);
        curl_share_setopt(pool->sessions, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
    }
    pthread_mutex_unlock(&pool->lock);
    curl_easy_setopt(easy, CURLOPT_SHARE, pool->sessions);
}

struct connection *connection_pool_take(struct connection_pool *pool, void (*set_up)(CURL *easy))
{
    pthread_mutex_lock(&pool->lock);
    if (pool->opened == 0)
        pool->shares_until = clock_monotonic() + SHARING_SECONDS;
    while (!pool->idle && pool->opened >= FEW_CONNECTIONS &&
           clock_monotonic() < pool->shares_until) {
        long long nanoseconds = (long long)(pool->shares_until * 1e9);
        pthread_cond_clockwait(
            &pool->returned, &pool->lock, CLOCK_MONOTONIC,
            &(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000});
    }
    struct connection *connection = pool->idle;
    if (connection)
        pool->idle = connection->next;
    pool->opened += !connection;
    pthread_mutex_unlock(&pool->lock);
    if (!connection) {
        connection = connection_new();
        share_sessions(pool, connection->easy);
        set_up(connection->easy);
    }
    return connection;
}

void connection_pool_await(struct connection_pool *pool, struct connection *connection,
                           int milliseconds)
{
    if (!(pool->shares_until > 0)) {
        connection_await(connection, milliseconds);
    } else if (!connection_await(connection, NEAR_MILLISECONDS) ||
               clock_monotonic() > pool->shares_until) {
        pthread_mutex_lock(&pool->lock);
        pool->shares_until = 0;
        pthread_cond_broadcast(&pool->returned);
        pthread_mutex_unlock(&pool->lock);
    }
}

void connection_pool_return(struct connection_pool *pool, struct connection *connection)
{
    pthread_mutex_lock(&pool->lock);
    connection->next = pool->idle;
    pool->idle = connection;
    pthread_cond_signal(&pool->returned);
    pthread_mutex_unlock(&pool->lock);
}

void connection_pool_close_idle(struct connection_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    for (struct connection *connection; (connection = pool->idle); pool->opened--) {
        pool->idle = connection->next;
        connection_free(connection);
    }
    pthread_mutex_unlock(&pool->lock);
}

void connection_pool_free(struct connection_pool *pool)
{
    connection_pool_close_idle(pool);
    curl_share_cleanup(pool->sessions);
    pthread_mutex_destroy(&pool->sessions_lock);
    pthread_cond_destroy(&pool->returned);
    pthread_mutex_destroy(&pool->lock);
}
