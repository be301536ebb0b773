#include "engine/engine.h"

#include "common/clock.h"
#include "common/process.h"
#include "engine/lifecycle.h"

#include <inttypes.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define WATCH_INTERVAL_NANOSECONDS 100000000
#define FIRST_CONNECTIONS 16
#define FIRST_CONNECTIONS_FOR_PARTS 32
#define FIRST_FILE_WORKERS 4
#define MOST_WORKERS 256
#define MEMORY_PER_WORKER MIB
#define DESCRIPTORS_PER_WORKER 8

struct engine_pool {
    const struct store *store;
    unsigned connections;
    struct pool *pool;
};

void attempt_id_make(char writer[ATTEMPT_ID_SIZE])
{
    char chance[9];
    text_random(chance, sizeof(chance));
    snprintf(writer, ATTEMPT_ID_SIZE, "%013" PRIu64 "-%s", (uint64_t)(clock_wall() * 1000), chance);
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

void engine_init(struct engine *engine, const struct settings *settings,
                 void (*note)(const char *format, ...))
{
    *engine = (struct engine){.settings = settings, .note = note, .memory = job_memory()};
    /* Workers may outlive main(), and freeing OpenSSL's tables would only delay the exit. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    registry_init(&engine->stores, settings);
    pthread_mutex_init(&engine->lock, NULL);
    pthread_cond_init(&engine->finished, NULL);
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
    unsigned connections = active_connections(active);
    for (size_t i = 0; i < engine->pool_count; i++)
        if (engine->pools[i].store == active->store && engine->pools[i].connections == connections)
            return engine->pools[i].pool;

    unsigned affordable = affordable_workers(engine);
    unsigned first =
        active->store ? FIRST_CONNECTIONS : MAX(FIRST_FILE_WORKERS, pool_processor_count());
    struct pool_shape shape = {.least = MIN(connections ? connections : first, affordable),
                               .least_for_parts = active->store ? FIRST_CONNECTIONS_FOR_PARTS : 0,
                               .most = MIN(connections ? connections : MOST_WORKERS, affordable),
                               .finished = lifecycle_task_finished};
    struct pool *pool = pool_new(&shape);
    *ARRAY_APPEND(engine->pools, engine->pool_count) =
        (struct engine_pool){active->store, connections, pool};
    return pool;
}

static int prepare(struct engine *engine, struct transfer *transfer, struct active_transfer *active)
{
    const struct route *route = transfer->route;
    const struct location *remote = route_remote(route);
    *active = (struct active_transfer){.engine = engine, .transfer = transfer, .route = route};
    if (remote->scheme != SCHEME_FILE) {
        active->store = registry_open(&engine->stores, remote, route->rule, &transfer->error);
        transfer->failed = !active->store;
        if (transfer->failed)
            return -1;
    }
    active->pool = find_pool(engine, active);
    lifecycle_prepare(active);
    return 0;
}

static void watch(struct engine *engine)
{
    struct tally total = {0};
    for (size_t i = 0; i < engine->active_count; i++) {
        const struct tally *tally = &engine->actives[i].transfer->tally;
        total.files_found += tally->files_found;
        total.bytes_found += tally->bytes_found;
        total.files += tally->files;
        total.bytes += tally->bytes;
        total.bytes_in_flight += tally->bytes_in_flight;
    }
    if (!engine->watch || !engine->watch(engine->watch_context, &total))
        return;
    for (size_t i = 0; i < engine->active_count; i++) {
        engine->actives[i].interrupted = true;
        engine->actives[i].cancelled = true;
    }
}

static void await_flows(struct engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    while (engine->unfinished > 0) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_nsec += WATCH_INTERVAL_NANOSECONDS;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        if (pthread_cond_clockwait(&engine->finished, &engine->lock, CLOCK_MONOTONIC, &until) !=
            0) {
            pthread_mutex_unlock(&engine->lock);
            watch(engine);
            pthread_mutex_lock(&engine->lock);
        }
    }
    pthread_mutex_unlock(&engine->lock);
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

int engine_run(struct engine *engine, struct transfer *transfers, size_t count, struct error *error)
{
    engine->actives = memory_new(count * sizeof(struct active_transfer));
    size_t ready = 0;
    while (ready < count && prepare(engine, &transfers[ready], &engine->actives[ready]) == 0)
        ready++;
    if (ready == count) {
        engine->active_count = engine->unfinished = count;
        for (size_t i = 0; i < count; i++)
            lifecycle_start(&engine->actives[i]);
        await_flows(engine);
    }
    for (size_t i = 0; i < ready; i++)
        lifecycle_free(&engine->actives[i]);
    free(engine->actives);
    engine->actives = NULL;
    engine->active_count = 0;
    return first_failure(transfers, count, error);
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
    free_pools(engine);
    registry_rest(&engine->stores);
    malloc_trim(0);
}

void engine_free(struct engine *engine)
{
    free_pools(engine);
    registry_free(&engine->stores);
    text_set_free(&engine->noted, free);
    pthread_mutex_destroy(&engine->lock);
    pthread_cond_destroy(&engine->finished);
}
