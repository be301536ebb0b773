#include "net/server.h"

#include "common/io.h"
#include "common/units.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define MOST_VISITORS 256
#define STACK_SIZE (2 * MIB)
#define PATIENCE_SECONDS 5

struct visit {
    struct server *server;
    int fd;
};

static void leave(struct visit *visit)
{
    struct server *server = visit->server;
    close(visit->fd);
    free(visit);
    pthread_mutex_lock(&server->lock);
    server->visitors--;
    pthread_cond_broadcast(&server->change);
    pthread_mutex_unlock(&server->lock);
}

static void *receive(void *context)
{
    struct visit *visit = context;
    struct timeval timeout = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(visit->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    visit->server->serve(visit->server->context, visit->fd);
    leave(visit);
    return NULL;
}

static bool make_room(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    while (server->visitors == MOST_VISITORS)
        pthread_cond_wait(&server->change, &server->lock);
    bool stopping = server->stopping;
    server->visitors += !stopping;
    pthread_mutex_unlock(&server->lock);
    return !stopping;
}

static void *attend(void *context)
{
    struct server *server = context;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    while (make_room(server)) {
        struct visit *visit = memory_new(sizeof(*visit));
        *visit = (struct visit){server, accept4(server->listener, NULL, NULL, SOCK_CLOEXEC)};
        pthread_t thread;
        if (visit->fd < 0 || pthread_create(&thread, &attributes, receive, visit) != 0)
            leave(visit);
    }
    pthread_attr_destroy(&attributes);
    return NULL;
}

int server_start(struct server *server, int listener, void (*serve)(void *context, int fd),
                 void *context)
{
    *server = (struct server){listener, serve, context, .lock = PTHREAD_MUTEX_INITIALIZER,
                              .change = PTHREAD_COND_INITIALIZER};
    if (listener >= 0 && (errno = pthread_create(&server->thread, NULL, attend, server)))
        io_close(&server->listener);
    return server->listener < 0 ? -1 : 0;
}

void server_stop(struct server *server)
{
    if (server->listener < 0)
        return;
    pthread_mutex_lock(&server->lock);
    server->stopping = true;
    pthread_mutex_unlock(&server->lock);
    shutdown(server->listener, SHUT_RDWR);
    pthread_join(server->thread, NULL);
    pthread_mutex_lock(&server->lock);
    while (server->visitors > 0)
        pthread_cond_wait(&server->change, &server->lock);
    pthread_mutex_unlock(&server->lock);
    io_close(&server->listener);
}
