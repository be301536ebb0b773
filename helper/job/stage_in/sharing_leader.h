/* The leader tells each node where its parents listen, and which nodes read each rule's source. */
#pragma once

#include "job/nodes/request.h"
#include "job/stage_in/partition.h"
#include "job/stage_in/sharing.h"

/* In a follower's replies. */
#define SHARING_PORT "port"
#define SHARING_SURVEY "cached"
#define SHARING_FAILURE "peer-failure"
#define SHARING_DAMAGED_FILE "damaged-file" /* 1 + its number */

struct sharing_leader {
    struct sharing own;
    struct json_object *addresses; /* for each node; NULL if the job does not share */
    struct json_object *readers;
};

/* Has the followers open their ports, while the leader lists. */
void sharing_leader_start(struct sharing_leader *leader, struct job *job, bool has_inputs);
void sharing_leader_collect_ports(struct sharing_leader *leader);
/* Takes the partition's shared sections over, unless the job does not share. */
void sharing_leader_plan(struct sharing_leader *leader, struct partition *partition,
                         const struct cache *cache);
/* The node's part, or NULL if the job does not share. */
struct json_object *sharing_leader_describe(const struct sharing_leader *leader, size_t node);
/* Sends each follower the request with its part, the manifests that it needs, and its own. */
void sharing_leader_request(struct sharing_leader *leader, enum request_kind kind,
                            struct partition *partition);
/* After the followers' replies to stage-in: tells of lost peers, and of damaged caches. */
void sharing_leader_conclude(struct sharing_leader *leader, bool has_failed);
void sharing_leader_free(struct sharing_leader *leader);
