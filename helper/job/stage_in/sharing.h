/* This node's part in passing inputs between nodes, as the leader's request describes it. */
#pragma once

#include "cache/cache_hooks.h"
#include "job/state/job.h"
#include "sharing/receive.h"
#include "sharing/serve.h"

/* The member of a request that describes the node's part, and that member's own. */
#define SHARING_KEY "sharing"
#define SHARING_NUMBER "number"
#define SHARING_PARENTS "parents"     /* for each step, and then the first node */
#define SHARING_READERS "readers"     /* by shared rule: true for all nodes, or a mark for each */
#define SHARING_MANIFESTS "manifests" /* how many of the body's bytes they take, if it has them */

struct sharing {
    struct job *job;
    const struct tls_key *key;
    const char *leader_host; /* NULL on the leader */
    struct piece_server server;
    struct buffer manifests; /* the sections of a partition that every node gets */

    struct peer *parents; /* the rest is set by sharing_begin() */
    struct layout layout;
    struct holdings holdings;
    struct arrivals arrivals;
    struct receivers *receivers;
    char *failure; /* why something that was due from a peer came from the source */
    struct damage damage;
};

void sharing_init(struct sharing *sharing, struct job *job);
/* Opens a port for the other nodes. Returns 0 if there is none; they then do without this one. */
unsigned sharing_listen(struct sharing *sharing);
/* Takes them over. */
void sharing_set_manifests(struct sharing *sharing, struct buffer *manifests);
/* On a follower: takes them from the request, or else from a node that is nearer to the leader. */
int sharing_get_manifests(struct sharing *sharing, const struct frame *request,
                          struct error *error);
/* An array with the bytes that the cache holds of each rule. */
struct json_object *sharing_survey(const struct sharing *sharing, const struct cache *cache);

/* Around the engine's run. `part` is the request's SHARING_KEY, and must stay until the end. */
void sharing_begin(struct sharing *sharing, struct json_object *part, struct transfer *transfers,
                   struct reservation_client *space, const struct cache *cache);
/* Fails the transfer of a file if another node's copy of it has proved damaged. */
int sharing_finish(struct sharing *sharing, struct transfer *transfers, struct error *error);
/* If this node took the file from its cache, no later job will. */
void sharing_distrust_cache(struct sharing *sharing, size_t file);
/* Stage-in is over on all nodes. */
void sharing_end(struct sharing *sharing);
