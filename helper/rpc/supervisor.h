/* Keeps a follower running on each other node: starts it, accepts its connection, restarts it. */
#pragma once

#include "rpc/tls_channel.h"

#include <pthread.h>

#define RPC_PROTOCOL 2
/* "PORT:KEY", for an agent that is being started. */
#define RPC_VARIABLE "SSTAGE_TEAM"

struct supervisor_plan {
    const struct strings *nodes;
    const struct strings *environment;
    const char *log;
    double timeout;
    bool one_by_one; /* a command can start only one node's agent */
    /* The command that starts the agents of these nodes. */
    void (*describe_start)(void *context, const struct strings *nodes, struct strings *argv);
    /* Answers a request that a command on another node made of its agent. */
    void (*answer)(void *context, struct json_object *request, struct json_object *reply);
    void *context;
};

struct supervisor;

/* Call while this process has one thread. The plan's lists must outlive the supervisor. */
struct supervisor *supervisor_start(const struct supervisor_plan *plan, struct error *error);
/* Becomes readable when a node has arrived or has been given up. */
int supervisor_event_fd(const struct supervisor *supervisor);
/*
 * The node's channel, which stays the supervisor's; NULL while there is none. `is_new` says that
 * its agent has just started. Fails if the agent could not be started.
 */
int supervisor_channel(struct supervisor *supervisor, size_t node, struct tls_channel **channel,
                       bool *is_new, struct error *error);
const struct tls_key *supervisor_key(const struct supervisor *supervisor);
/* The address from which the node's agent has connected, or NULL. */
char *supervisor_address(struct supervisor *supervisor, size_t node);
/* Closes the node's channel. With `for_good`, its agent is not started again. */
void supervisor_drop(struct supervisor *supervisor, size_t node, bool for_good);
/* Closes every channel, which ends the agents, and waits a moment for them to go. */
void supervisor_free(struct supervisor *supervisor);
