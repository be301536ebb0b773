/* Worker threads for one store or file system. Their number follows the measured latency. */
#pragma once

#include "common/units.h"
#include "engine/workers/throttle.h"

#include <stdbool.h>
#include <stdint.h>

#define THREAD_STACK_SIZE (2 * MIB)

/* In order of priority. */
enum priority {
    PRIORITY_AWAITED, /* the script waits for it, so it need not wait for a worker */
    PRIORITY_PART,    /* of a large file that is under way */
    PRIORITY_LISTING, /* finds more work */
    PRIORITY_LARGE,   /* starts a large file */
    PRIORITY_FILE,
    PRIORITY_COUNT,
};

#define TASK_UNMEASURED UINT64_MAX

struct task {
    /* May free the task. Returns the bytes it moved, or TASK_UNMEASURED. */
    uint64_t (*run)(struct task *task);
    void *owner;
    struct task *next;
    /* Tasks of one shard would get in each other's way, so workers go round the shards. */
    uint8_t shard;
};

struct pool_shape {
    unsigned least;           /* workers to start with */
    unsigned least_for_parts; /* while parts wait, which are too long to learn from in time */
    unsigned most;
    void (*finished)(void *owner);     /* after each task */
    bool (*is_abandoned)(void *owner); /* then its tasks are dropped as they are */
};

struct pool;

struct pool *pool_new(const struct pool_shape *shape);
void pool_submit(struct pool *pool, struct task *task, enum priority priority);
/* For a listing: runs queued files itself while too many wait, which bounds memory. */
void pool_keep_up(struct pool *pool);
/* Whether the files that were found are being dealt with as fast as they come. */
bool pool_is_starved(struct pool *pool);
/* The owner of the task that this thread is running; NULL if it is no worker. */
void *pool_current_owner(void);
struct throttle *pool_throttle(struct pool *pool);
unsigned pool_worker_limit(struct pool *pool);
/* The pool must be idle. */
void pool_free(struct pool *pool);
unsigned pool_processor_count(void);
