/* The leader's side of a job of several nodes: starts the followers, and sends them requests. */
#pragma once

#include "job/nodes/request.h"
#include "job/state/job.h"
#include "rpc/control_socket.h"
#include "rpc/fanout.h"

#define FOLLOWERS_STEP_NAME "sstage-agents"

/* How the followers come to their directories. */
enum leader_start {
    FOLLOWERS_FRESH,    /* each is made on its node */
    FOLLOWERS_EXISTING, /* each was left on its node */
    FOLLOWERS_MOVED,    /* all are in rescue-dir, and their agents run here */
};

/* Owns what `job->fanout` refers to. */
struct followers {
    struct job *job;
    struct control *control; /* answers the requests that the followers pass on */
    struct strings nodes;    /* a view of the job's, without the leader */
    struct strings environment;
    char *log;
};

/* Does nothing in a job of one node. Call while this process has one thread. */
int leader_start(struct followers *followers, enum leader_start start, struct error *error);
void leader_stop(struct followers *followers);

/* A request, with the leader's fields of the journal and the rules that have landed. */
struct json_object *leader_new_request(const struct job_plan *plan, struct journal *journal,
                                       enum request_kind kind);
/* On a follower: copies those into its own journal. */
void leader_apply_state(struct journal *journal, struct json_object *request);
void leader_request_all(struct job *job, struct json_object *request);
/* Waits for every reply. Fails with the error of the first follower that failed. */
int leader_wait(struct job *job, struct error *error);
/* Sends all a request that has no arguments, and waits. Succeeds if there are no followers. */
int leader_request(struct job *job, enum request_kind kind, struct error *error);

/* A node's reply about a transfer, and adding such replies to our own transfer. */
struct json_object *leader_describe_transfer(const struct transfer *transfer);
void leader_merge_transfer(struct transfer *transfer, const char *node,
                           struct json_object *description);
/* The same for every follower's last reply, which has one for each rule under "rules". */
void leader_merge_transfers(const struct job *job, struct transfer *transfer, size_t rule);
/* Makes the transfer fail with `error`, unless it has a better reason already. */
void leader_fail_transfer(struct transfer *transfer, const struct error *error);
