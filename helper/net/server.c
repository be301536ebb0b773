#include "net/server.h"

#include "common/io.h"
#include "common/units.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define MOST_CONNECTIONS 256
#define STACK_SIZE (2 * MIB)
#define READ_TIMEOUT 5

struct server_connection {
    struct server *server; /* NULL if this slot is free */
    int fd;
};

static void release(struct server_connection *connection)
{
    struct server *server = connection->server;
    pthread_mutex_lock(&server->lock);
    close(connection->fd);
    connection->server = NULL;
    server->count--;
    pthread_cond_broadcast(&server->change);
    pthread_mutex_unlock(&server->lock);
}

static void *serve_connection(void *context)
{
    struct server_connection *connection = context;
    struct timeval timeout = {.tv_sec = READ_TIMEOUT};
    setsockopt(connection->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    connection->server->serve(connection->server->context, connection->fd);
    release(connection);
    return NULL;
}

/* Waits for a free slot. NULL once the server is stopping. */
static struct server_connection *take_slot(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    while (server->count == MOST_CONNECTIONS && !server->stopping)
        pthread_cond_wait(&server->change, &server->lock);
    struct server_connection *slot = server->stopping ? NULL : server->connections;
    if (slot) {
        while (slot->server)
            slot++;
        slot->server = server;
        server->count++;
    }
    pthread_mutex_unlock(&server->lock);
    return slot;
}

static void *accept_connections(void *context)
{
    struct server *server = context;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    for (struct server_connection *slot; (slot = take_slot(server));) {
        slot->fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
        pthread_t thread;
        if (slot->fd < 0 || pthread_create(&thread, &attributes, serve_connection, slot) != 0)
            release(slot);
    }
    pthread_attr_destroy(&attributes);
    return NULL;
}

int server_start(struct server *server, int listener, void (*serve)(void *context, int fd),
                 void *context)
{
    *server = (struct server){listener, serve, context, .lock = PTHREAD_MUTEX_INITIALIZER,
                              .change = PTHREAD_COND_INITIALIZER};
    if (listener < 0)
        return -1;
    server->connections = memory_new(MOST_CONNECTIONS * sizeof(*server->connections));
    int cause = pthread_create(&server->thread, NULL, accept_connections, server);
    if (!cause)
        return 0;
    free(server->connections);
    io_close(&server->listener);
    errno = cause;
    return -1;
}

/* `how` is for shutdown(), or -1 to let the connections be. */
static void stop(struct server *server, int how)
{
    if (server->listener < 0)
        return;
    pthread_mutex_lock(&server->lock);
    server->stopping = true;
    pthread_cond_broadcast(&server->change);
    pthread_mutex_unlock(&server->lock);
    shutdown(server->listener, SHUT_RDWR);
    pthread_join(server->thread, NULL);
    pthread_mutex_lock(&server->lock);
    for (size_t i = 0; how >= 0 && i < MOST_CONNECTIONS; i++)
        if (server->connections[i].server)
            shutdown(server->connections[i].fd, how);
    while (server->count > 0)
        pthread_cond_wait(&server->change, &server->lock);
    pthread_mutex_unlock(&server->lock);
    free(server->connections);
    io_close(&server->listener);
}

void server_stop(struct server *server)
{
    stop(server, -1);
}

void server_stop_reading(struct server *server)
{
    stop(server, SHUT_RD);
}

void server_cut_off(struct server *server)
{
    stop(server, SHUT_RDWR);
}
