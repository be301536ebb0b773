#include "engine/engine.h"

#include "common/clock.h"
#include "common/process.h"
#include "engine/lifecycle.h"
#include "engine/stall.h"
#include "engine/workers/awake_clock.h"
#include "engine/workers/stuck_threads.h"

#include <inttypes.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#define SPACE_PER_BYTE 4
#define SPACE_PER_ARENA (512 * MIB)
#define MOST_ARENAS 64

/* How long a thread of an abandoned run may sleep before it counts as stuck. */
#define LONGEST_SLEEP 5.0
#define FIRST_CONNECTIONS 16
#define FIRST_CONNECTIONS_FOR_PARTS 32
#define FIRST_FILE_WORKERS 4
#define MOST_WORKERS 256
#define MOST_WORKERS_AHEAD 32
#define MEMORY_PER_WORKER MIB
#define DESCRIPTORS_PER_WORKER 8

struct engine_pool {
    const struct store *store;
    unsigned connections;
    enum lane lane;
    struct pool *pool;
};

void attempt_id_make(char attempt_id[ATTEMPT_ID_SIZE])
{
    char random_part[9];
    text_random(random_part, sizeof(random_part));
    snprintf(attempt_id, ATTEMPT_ID_SIZE, "%013" PRIu64 "-%s", (uint64_t)(clock_wall() * 1000),
             random_part);
}

static uint64_t job_memory(void)
{
    uint64_t mebibytes = 0;
    uint64_t processors = 1;
    if (!text_to_number(getenv("SLURM_MEM_PER_NODE"), &mebibytes) &&
        text_to_number(getenv("SLURM_MEM_PER_CPU"), &mebibytes))
        text_to_number(getenv("SLURM_CPUS_ON_NODE"), &processors);
    return mebibytes ? mebibytes * processors * MIB : UINT64_MAX;
}

/*
 * Under `ulimit -v`, address space counts although it is never touched: a thread's whole stack,
 * and a heap for every few threads. Returns the memory that is left to plan with.
 */
static uint64_t fit_address_space(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
        return UINT64_MAX;
    mallopt(M_ARENA_MAX, (int)MIN(1 + limit.rlim_cur / SPACE_PER_ARENA, MOST_ARENAS));
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
    return limit.rlim_cur / SPACE_PER_BYTE;
}

void engine_init(struct engine *engine, const struct settings *settings,
                 void (*note)(const char *format, ...))
{
    uint64_t memory = fit_address_space();
    *engine =
        (struct engine){.settings = settings, .note = note, .memory = MIN(job_memory(), memory)};
    /* Workers may outlive main(), and freeing OpenSSL's tables would only delay the exit. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    registry_init(&engine->stores, settings);
    pthread_mutex_init(&engine->lock, NULL);
}

/* Workers may take a quarter of the job's memory, and the descriptors that we can have. */
static unsigned affordable_workers(const struct engine *engine)
{
    uint64_t descriptors = process_raise_descriptor_limit();
    uint64_t workers =
        MIN(engine->memory / 4 / MEMORY_PER_WORKER, descriptors / DESCRIPTORS_PER_WORKER);
    unsigned most = engine->settings->max_connections ?: MOST_CONNECTIONS;
    return (unsigned)MIN(MAX(2, workers), most);
}

static struct pool *find_pool(struct engine *engine, const struct active_transfer *active)
{
    enum lane lane = active->transfer->lane;
    const struct store *store =
        lane == LANE_SCRATCH || (active->store && active->store->is_spool) ? NULL : active->store;
    unsigned connections = lane == LANE_SCRATCH ? FIRST_FILE_WORKERS : active_connections(active);
    for (size_t i = 0; i < engine->pool_count; i++)
        if (engine->pools[i].store == store && engine->pools[i].connections == connections &&
            engine->pools[i].lane == lane)
            return engine->pools[i].pool;

    unsigned affordable = affordable_workers(engine);
    if (lane == LANE_AHEAD)
        affordable = MIN(howmany(affordable, 2), MOST_WORKERS_AHEAD);
    unsigned first = store ? FIRST_CONNECTIONS : MAX(FIRST_FILE_WORKERS, pool_processor_count());
    struct pool_shape shape = {.least = MIN(connections ? connections : first, affordable),
                               .least_for_parts = store ? FIRST_CONNECTIONS_FOR_PARTS : 0,
                               .most = MIN(connections ? connections : MOST_WORKERS, affordable),
                               .finished = lifecycle_task_finished,
                               .is_abandoned = lifecycle_is_abandoned};
    struct pool *pool = pool_new(&shape);
    *ARRAY_APPEND(engine->pools, engine->pool_count) =
        (struct engine_pool){store, connections, lane, pool};
    return pool;
}

static int prepare(struct engine *engine, struct run *run, struct transfer *transfer,
                   struct active_transfer *active)
{
    const struct route *route = transfer->route;
    const struct location *remote = route_remote(route);
    *active = (struct active_transfer){
        .engine = engine, .run = run, .transfer = transfer, .route = route};
    transfer->failed = stall_check_route(engine, route, &transfer->error) < 0;
    if (transfer->failed)
        return -1;
    if (remote->scheme != SCHEME_FILE) {
        active->store = registry_open(&engine->stores, remote, route->rule, &transfer->error);
        transfer->failed =
            !active->store ||
            (active->store->operations->refresh &&
             active->store->operations->refresh(active->store, &transfer->error) < 0);
        if (transfer->failed)
            return -1;
    }
    pthread_mutex_lock(&engine->lock);
    active->pool = find_pool(engine, active);
    pthread_mutex_unlock(&engine->lock);
    lifecycle_prepare(active);
    return 0;
}

static bool asks_to_stop(engine_watch *watch, void *context, const struct transfer *transfers,
                         size_t count)
{
    struct tally total = {0};
    for (size_t i = 0; i < count; i++) {
        const struct tally *tally = &transfers[i].tally;
        total.files_found += tally->files_found;
        total.bytes_found += tally->bytes_found;
        total.files += tally->files;
        total.bytes += tally->bytes;
        total.bytes_in_flight += tally->bytes_in_flight;
    }
    return watch && watch(context, &total);
}

/* Returns whether the run has finished. If not, it is time to call its watch. */
static bool wait_briefly(struct run *run)
{
    pthread_mutex_lock(&run->lock);
    while (run->unfinished > 0 && awake_clock_wait(&run->finished, &run->lock))
        continue;
    bool has_finished = run->unfinished == 0;
    pthread_mutex_unlock(&run->lock);
    return has_finished;
}

/* The cause, rather than the interruptions that it brought about. */
static int first_failure(const struct transfer *transfers, size_t count, struct error *error)
{
    const struct transfer *worst = NULL;
    for (size_t i = 0; i < count; i++)
        if (transfers[i].failed && (!worst || worst->error.kind == ERROR_CANCELLED))
            worst = &transfers[i];
    if (worst)
        *error = worst->error;
    return worst ? -1 : 0;
}

static void count_run(struct engine *engine, bool begins)
{
    pthread_mutex_lock(&engine->lock);
    engine->run_count = begins ? engine->run_count + 1 : engine->run_count - 1;
    pthread_mutex_unlock(&engine->lock);
}

static bool belongs_to(void *active, void *run)
{
    return ((struct active_transfer *)active)->run == run;
}

static void abandon(struct active_transfer *actives, size_t count)
{
    struct run *run = actives->run;
    run->abandoned = true;
    stuck_threads_give_up(belongs_to, run,
                          MIN(actives->engine->settings->stall_seconds, LONGEST_SLEEP));
    struct error error;
    error_set_kind(&error, ERROR_CANCELLED, "interrupted");
    for (size_t i = 0; i < count; i++)
        if (actives[i].tasks > 0)
            active_fail(&actives[i], &error);
}

/* Fails each transfer whose file system hangs. */
static bool any_hangs(struct active_transfer *actives, struct stall_watch *stalls, size_t count)
{
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        struct error error;
        if (stall_watch_check(&stalls[i], &actives[i], &error) < 0) {
            active_fail(&actives[i], &error);
            any = true;
        }
    }
    return any;
}

static void carry_out(struct active_transfer *actives, size_t count, engine_watch *watch,
                      void *context)
{
    struct run *run = actives->run;
    AUTO_FREE struct stall_watch *stalls = memory_new(count * sizeof(*stalls));
    for (size_t i = 0; i < count; i++)
        lifecycle_start(&actives[i]);
    while (!run->abandoned && !wait_briefly(run)) {
        if (asks_to_stop(watch, context, actives->transfer, count)) {
            run->interrupted = true;
            run->cancelled = true;
        }
        if (any_hangs(actives, stalls, count))
            abandon(actives, count);
    }
    for (size_t i = 0; i < count; i++)
        stall_watch_free(&stalls[i]);
}

int engine_run_watched(struct engine *engine, struct transfer *transfers, size_t count,
                       engine_watch *watch, void *context, struct error *error)
{
    struct run *run = memory_new(sizeof(*run));
    *run = (struct run){.lock = PTHREAD_MUTEX_INITIALIZER,
                        .finished = PTHREAD_COND_INITIALIZER,
                        .unfinished = count};
    struct active_transfer *actives = memory_new(count * sizeof(*actives));
    count_run(engine, true);
    size_t ready = 0;
    while (ready < count && prepare(engine, run, &transfers[ready], &actives[ready]) == 0)
        ready++;
    if (count > 0 && ready == count)
        carry_out(actives, count, watch, context);
    /* Queued tasks, and system calls that have not returned, still point into an abandoned run. */
    if (!run->abandoned) {
        for (size_t i = 0; i < ready; i++)
            lifecycle_free(&actives[i]);
        pthread_cond_destroy(&run->finished);
        pthread_mutex_destroy(&run->lock);
        free(actives);
        free(run);
    }
    count_run(engine, false);
    return first_failure(transfers, count, error);
}

int engine_run(struct engine *engine, struct transfer *transfers, size_t count, struct error *error)
{
    return engine_run_watched(engine, transfers, count, engine->watch, engine->watch_context,
                              error);
}

int engine_for_each(struct engine *engine, const struct route *route, size_t count,
                    indexed_work *work, void *context, struct error *error)
{
    struct transfer transfer = {.route = route,
                                .mode = TRANSFER_EACH,
                                .context = context,
                                .work = work,
                                .work_count = count};
    return count == 0 ? 0 : engine_run(engine, &transfer, 1, error);
}

struct active_transfer *engine_open(struct engine *engine, struct transfer *transfer,
                                    struct error *error)
{
    struct {
        struct active_transfer active;
        struct run run;
    } *opened = memory_new(sizeof(*opened));
    opened->run = (struct run){.lock = PTHREAD_MUTEX_INITIALIZER};
    count_run(engine, true);
    if (prepare(engine, &opened->run, transfer, &opened->active) == 0) {
        opened->active.is_open = true;
        return &opened->active;
    }
    *error = transfer->error;
    free(opened);
    return NULL;
}

static void free_pools(struct engine *engine)
{
    for (size_t i = 0; i < engine->pool_count; i++)
        pool_free(engine->pools[i].pool);
    free(engine->pools);
    engine->pools = NULL;
    engine->pool_count = 0;
}

void engine_rest(struct engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    if (engine->run_count == 0) {
        free_pools(engine);
        registry_rest(&engine->stores);
        malloc_trim(0);
    }
    pthread_mutex_unlock(&engine->lock);
}

void engine_free(struct engine *engine)
{
    free_pools(engine);
    registry_free(&engine->stores);
    text_set_free(&engine->noted, free);
    pthread_mutex_destroy(&engine->lock);
}
