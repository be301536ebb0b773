#include "engine/workers/pool.h"

#include "common/clock.h"
#include "common/memory.h"
#include "common/units.h"
#include "engine/workers/stuck_threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#define LONGEST_QUEUE 4096
#define MOST_BULK_WORKERS 64
/* What a task costs one processor, roughly. The rest of its time is spent waiting. */
#define SECONDS_PER_TASK 200e-6
#define SECONDS_PER_BYTE 2e-9
#define MOST_PROCESSORS 16
#define SAMPLES_PER_ROUND 16
#define CONGESTED 1.4
#define FADING_SECONDS 10.0
/* Once the script has been kept waiting: how the pool steps up to the limit, and back from it. */
#define CAREFUL_STEP 1.25
#define SHARE_OF_LIMIT 0.9

struct shard {
    struct task *first;
    struct task *last;
};

struct queue {
    struct shard shards[UINT8_MAX + 1];
    uint8_t last_shard;
    size_t length;
};

struct pool {
    struct pool_shape shape;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct queue queues[PRIORITY_COUNT];
    pthread_t *threads;
    size_t thread_count;
    unsigned running;
    unsigned running_bulk;
    bool closing;

    unsigned wanted; /* by latency */
    struct throttle throttle;
    unsigned samples;
    double round_seconds;
    double round_cost;
    bool round_was_awaited;
    bool is_careful;
    double best_ratio;
    double best_rate; /* cost for each second */
    double best_at;
};

struct worker {
    struct pool *pool;
    pthread_t thread;
    bool runs_bulk;
};

static _Thread_local void *current_owner;

void *pool_current_owner(void)
{
    return current_owner;
}

unsigned pool_processor_count(void)
{
    cpu_set_t allowed;
    int count =
        sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : INT_MAX;
    return (unsigned)MIN(count, MOST_PROCESSORS);
}

static unsigned worker_limit(const struct pool *pool)
{
    unsigned least = pool->queues[PRIORITY_PART].length > 0 ? pool->shape.least_for_parts : 0;
    return MIN(MAX(pool->wanted, least), MIN((unsigned)pool->throttle.at_once, pool->shape.most));
}

static bool is_bulk(enum priority priority)
{
    return priority == PRIORITY_PART || priority == PRIORITY_LARGE;
}

/* How many queued tasks could start now. */
static size_t startable(const struct pool *pool)
{
    const struct queue *queues = pool->queues;
    size_t bulk = MIN(queues[PRIORITY_PART].length + queues[PRIORITY_LARGE].length,
                      MOST_BULK_WORKERS - pool->running_bulk);
    size_t idle = pool->running < worker_limit(pool) ? worker_limit(pool) - pool->running : 0;
    size_t most = MIN((unsigned)pool->throttle.at_once, pool->shape.most);
    size_t awaited = MIN(queues[PRIORITY_AWAITED].length, most - MIN(most, pool->running));
    return MAX(awaited, MIN(idle, awaited + bulk + queues[PRIORITY_LISTING].length +
                                      queues[PRIORITY_FILE].length));
}

static struct task *dequeue(struct queue *queue)
{
    while (!queue->shards[++queue->last_shard].first)
        continue;
    struct task *task = queue->shards[queue->last_shard].first;
    queue->shards[queue->last_shard].first = task->next;
    queue->length--;
    return task;
}

/*
 * A task that waits N times as long as it computes needs N workers for each processor. But where
 * the server or this machine is the limit, more workers only make each wait longer. So the pool
 * grows in steps, and only while a round goes about as fast as the best recent one. If the script's
 * own requests wait in that queue, the pool shrinks to what the best rate and latency need.
 */
static void learn(struct pool *pool, double seconds, uint64_t bytes)
{
    pool->round_seconds += seconds;
    pool->round_cost += SECONDS_PER_TASK + SECONDS_PER_BYTE * (double)bytes;
    if (++pool->samples < MAX(SAMPLES_PER_ROUND, pool->wanted))
        return;
    double now = clock_monotonic();
    double ratio = pool->round_seconds / pool->round_cost;
    double fading = 1 + (now - pool->best_at) / FADING_SECONDS;
    /* Tasks that end together would seem to have taken no time. */
    double elapsed = MAX(now - pool->best_at, pool->round_seconds / pool->samples);
    pool->best_rate = MAX(pool->round_cost / elapsed, pool->best_rate / fading);
    pool->best_ratio = pool->best_at > 0 ? MIN(ratio, pool->best_ratio * fading) : ratio;
    pool->best_at = now;
    /* The costs err on the high side, which would leave a single processor half idle. */
    double useful = MIN(pool->best_ratio * MAX(pool_processor_count(), 2), pool->shape.most);
    bool is_congested = ratio > pool->best_ratio * CONGESTED;
    if (is_congested && pool->round_was_awaited)
        useful = MIN(useful, SHARE_OF_LIMIT * pool->best_rate * pool->best_ratio);
    pool->is_careful = pool->round_was_awaited && (pool->is_careful || is_congested);
    double step = is_congested                 ? 1
                  : pool->is_careful           ? CAREFUL_STEP
                  : useful >= pool->wanted * 8 ? 4
                                               : 2;
    pool->wanted = MAX((unsigned)MIN(useful, pool->wanted * step), pool->shape.least);
    pool->round_was_awaited = false;
    pool->samples = 0;
    pool->round_seconds = pool->round_cost = 0;
}

/* Called and returns with the lock held. */
static void execute(struct pool *pool, struct task *task)
{
    /* A worker's first task also pays for its connection. */
    static _Thread_local bool warm;
    void *outer_owner = current_owner; /* pool_keep_up() runs one task within another */
    void *owner = current_owner = task->owner;
    /* In this order, whoever abandons the owner either sees this thread or is seen by it. */
    stuck_threads_set_owner(owner);
    bool is_wanted = !pool->shape.is_abandoned(owner);
    pthread_mutex_unlock(&pool->lock);
    double start = clock_monotonic();
    uint64_t bytes = is_wanted ? task->run(task) : TASK_UNMEASURED;
    double seconds = clock_monotonic() - start;
    if (is_wanted)
        pool->shape.finished(owner);
    current_owner = outer_owner;
    stuck_threads_set_owner(outer_owner);
    pthread_mutex_lock(&pool->lock);
    if (bytes != TASK_UNMEASURED && warm)
        learn(pool, seconds, bytes);
    warm = true;
}

static void *work(void *context);

static void add_worker(struct pool *pool)
{
    size_t needed = startable(pool);
    if (needed > 0)
        pthread_cond_signal(&pool->wake);
    if (pool->thread_count >= pool->running + needed)
        return;
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    if (pthread_create(&thread, &attributes, work, pool) == 0)
        *ARRAY_APPEND(pool->threads, pool->thread_count) = thread;
    else /* At a limit on processes, the workers we have must do. */
        pool->shape.most = pool->shape.least = pool->wanted = (unsigned)pool->thread_count;
    pthread_attr_destroy(&attributes);
    memory_checked(pool->threads);
}

/* Nobody joins a worker that was given up, and another may take its place. */
static void replace_worker(void *context)
{
    const struct worker *worker = context;
    struct pool *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    size_t index = 0;
    while (!pthread_equal(pool->threads[index], worker->thread))
        index++;
    pool->threads[index] = pool->threads[--pool->thread_count];
    pool->running--;
    pool->running_bulk -= worker->runs_bulk;
    add_worker(pool);
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *context)
{
    struct pool *pool = context;
    struct worker worker = {pool, pthread_self()};
    struct tracked_thread *tracked = stuck_threads_track(NULL, replace_worker, &worker);
    stuck_threads_enter(tracked);
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        if (startable(pool) == 0) {
            pthread_cond_wait(&pool->wake, &pool->lock);
            continue;
        }
        enum priority priority = 0;
        while (!pool->queues[priority].length ||
               (is_bulk(priority) && pool->running_bulk == MOST_BULK_WORKERS))
            priority++;
        struct task *task = dequeue(&pool->queues[priority]);
        pool->round_was_awaited |= priority == PRIORITY_AWAITED;
        pool->running++;
        worker.runs_bulk = is_bulk(priority);
        pool->running_bulk += worker.runs_bulk;
        add_worker(pool);
        execute(pool, task);
        pool->running--;
        pool->running_bulk -= worker.runs_bulk;
    }
    pthread_mutex_unlock(&pool->lock);
    stuck_threads_untrack(tracked);
    return NULL;
}

struct pool *pool_new(const struct pool_shape *shape)
{
    struct pool *pool = memory_new(sizeof(*pool));
    pool->shape = *shape;
    pool->wanted = shape->least;
    throttle_init(&pool->throttle, shape->most);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    return pool;
}

void pool_submit(struct pool *pool, struct task *task, enum priority priority)
{
    struct queue *queue = &pool->queues[priority];
    task->next = NULL;
    pthread_mutex_lock(&pool->lock);
    struct shard *shard = &queue->shards[task->shard];
    *(shard->first ? &shard->last->next : &shard->first) = task;
    shard->last = task;
    queue->length++;
    add_worker(pool);
    pthread_mutex_unlock(&pool->lock);
}

void pool_keep_up(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    while (pool->queues[PRIORITY_FILE].length > LONGEST_QUEUE)
        execute(pool, dequeue(&pool->queues[PRIORITY_FILE]));
    pthread_mutex_unlock(&pool->lock);
}

bool pool_is_starved(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    bool starved = pool->queues[PRIORITY_FILE].length + pool->queues[PRIORITY_LARGE].length == 0 &&
                   worker_limit(pool) > 1;
    pthread_mutex_unlock(&pool->lock);
    return starved;
}

struct throttle *pool_throttle(struct pool *pool)
{
    return &pool->throttle;
}

unsigned pool_worker_limit(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    unsigned limit = worker_limit(pool);
    pthread_mutex_unlock(&pool->lock);
    return limit;
}

void pool_free(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_mutex_destroy(&pool->lock);
    pthread_cond_destroy(&pool->wake);
    free(pool->threads);
    free(pool);
}
