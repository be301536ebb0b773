/* The private socket over which commands in a job reach their node's agent. */
#pragma once

#include "config/json.h"
#include "net/server.h"

#include <pthread.h>
#include <stdatomic.h>

/* In the job's directory. */
#define JOB_SOCKET "socket"

/* Fills in `reply`, or fails. */
typedef int control_handler(void *context, struct json_object *request, struct json_object *reply,
                            struct error *error);

/* A handler sets this flag in its reply if the request names what the job does not have. */
#define CONTROL_MISUSE "misuse"

struct control {
    struct server server;
    const char *directory;

    pthread_mutex_t lock; /* held while a request is handled */
    atomic_bool closing;
    control_handler *handle;
    void *context;
    /* Gets each request first, from any thread and at any time. Returns 1 to pass it on. */
    control_handler *answer_at_once;
    void *quick_context;
};

void control_init(struct control *control);
/* `handle` gets one request at a time, on another thread. If it is NULL, a later call can set it.
 */
int control_start(struct control *control, const char *directory, control_handler *handle,
                  void *context, struct error *error);
/* The same for a request that came by another way. */
void control_answer(struct control *control, struct json_object *request,
                    struct json_object *reply);
/* Waits for the request in hand, which should watch `closing`. Only `answer_at_once` goes on. */
void control_close(struct control *control);
void control_stop(struct control *control);

/* Asks the agent of the job that we are in. ERROR_ABSENT if we are in none, or on misuse. */
struct json_object *control_ask(struct json_object *request, struct error *error);
