/* One mounted rule, and the kernel's requests that wait for it. */
#pragma once

#include "engine/stall.h"
#include "engine/transfer/item.h"
#include "mount/tree.h"

#define MOUNT_BLOCK MIB
/* The limit for a file whose server cannot send it in ranges. */
#define LARGEST_WHOLE_FILE (64 * MIB)
/* What it costs to fetch a file, in bytes, beside its size. */
#define WEIGHT_OF_A_FILE (64 * KIB)

struct mount;

/* No thread waits for the source: a request that cannot be answered yet is tried again later. */
struct request {
    struct mount *mount;
    struct node *node;
    struct fuse_req *kernel;
    /* Answers and frees the request, or has it wait. May release the lock meanwhile. */
    void (*attempt)(struct request *request);
    const struct task *task; /* if it waits for a task of its own */
    bool is_woken;
    struct request *next;
};

struct mount {
    struct active_transfer *active; /* its transfer holds the figures and the failure */
    /* One for all mounts. It guards all state, and unless they say so functions expect it held. */
    pthread_mutex_t *lock;
    struct block_cache *cache;
    const char *owner; /* the job whose alone the cached blocks are; NULL with `cache` */
    struct tree tree;
    struct request *waiting;
    struct error last_failure; /* whether or not a request waited for it */
    struct stall_watch stall;
    struct prefetch *prefetch;
    unsigned sweeps;              /* tasks that fetch or list what may be read some time */
    struct task *deferred_sweeps; /* those of them that found no room */
    void (*will_fetch)(struct mount *mount, struct node *file);
    /* Called after each fetch and each page of a listing. */
    void (*has_advanced)(struct mount *mount, struct node *node);
};

/* Has the request wait for the next news of its node. */
void mount_wait(struct request *request);
void mount_wake(struct mount *mount, const struct node *node);
/* Ends the wait of the request that has this task. NULL if it has been refused meanwhile. */
struct request *mount_claim(struct mount *mount, const struct task *task);
/* Refuses the requests that wait for `node`, or all if it is NULL. If any did, the job has failed.
 */
void mount_fail(struct mount *mount, const struct node *node, const struct error *error);
/* The same for one that is not waiting. */
void mount_refuse(struct request *request, const struct error *error);

/* These need no lock. The item is pinned to the node's version. */
struct item *mount_new_item(const struct mount *mount, const struct node *node);
/* Where the cache keeps `what`, such as "block 3", of the node's version. */
char *mount_entry_path(const struct mount *mount, const char *cache_dir, const struct node *node,
                       const char *what);
