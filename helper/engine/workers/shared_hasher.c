#include "engine/workers/shared_hasher.h"

#include "engine/workers/pool.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/param.h>

/* Less is hashed in about the time that it takes to switch threads and back. */
#define LEAST_SHARED (32 * KIB)

/* One thread's bytes, on its stack. */
struct turn {
    struct md5_input input;
    bool is_taken;
    sem_t done;
};

struct batch {
    struct turn *turns[MD5_LANES];
    size_t count;
};

static atomic_size_t open_streams;
static atomic_flag is_locked = ATOMIC_FLAG_INIT;
static struct batch forming;

/* No mutex, since a thread that sleeps can be given up (stuck_threads.h) while others need it. */
static void lock(void)
{
    while (atomic_flag_test_and_set(&is_locked))
        sched_yield();
}

static void unlock(void)
{
    atomic_flag_clear(&is_locked);
}

/*
 * Returns the batch that this thread must hash, which is empty if another will. The first to join
 * yields its core for as long as that brings others. On an idle core that takes no time.
 */
static struct batch join(struct turn *turn, size_t enough)
{
    struct batch batch = {0};
    lock();
    forming.turns[forming.count++] = turn;
    bool is_first = forming.count == 1;
    for (size_t seen = 0;
         is_first && !turn->is_taken && forming.count > seen && forming.count < enough;) {
        seen = forming.count;
        unlock();
        sched_yield();
        lock();
    }
    if (!turn->is_taken && (is_first || forming.count >= enough)) {
        batch = forming;
        forming.count = 0;
        for (size_t i = 0; i < batch.count; i++)
            batch.turns[i]->is_taken = true;
    }
    unlock();
    return batch;
}

static void add_with_others(struct md5_input input, size_t enough)
{
    struct turn turn = {input};
    sem_init(&turn.done, 0, 0);
    struct batch batch = join(&turn, enough);
    struct md5_input inputs[MD5_LANES];
    for (size_t i = 0; i < batch.count; i++)
        inputs[i] = batch.turns[i]->input;
    md5_streams_add(md5_best_vectors(), inputs, batch.count);
    for (size_t i = 0; i < batch.count; i++)
        sem_post(&batch.turns[i]->done);
    while (sem_wait(&turn.done) < 0 && errno == EINTR)
        continue;
    sem_destroy(&turn.done);
}

static void count_off(struct shared_hasher *hasher, uint64_t length)
{
    if (hasher->awaited > 0 && (hasher->awaited -= MIN(length, hasher->awaited)) == 0)
        open_streams--;
}

void shared_hasher_start(struct shared_hasher *hasher, enum checksum_algorithm algorithm,
                         uint64_t length)
{
    *hasher = (struct shared_hasher){0};
    if (algorithm != CHECKSUM_MD5 || length < LEAST_SHARED ||
        md5_best_vectors() == MD5_NO_VECTORS) {
        hasher_start(&hasher->alone, algorithm);
        return;
    }
    hasher->stream = md5_stream_new();
    hasher->awaited = length;
    open_streams++;
}

void shared_hasher_add(struct shared_hasher *hasher, const void *bytes, size_t length)
{
    if (!hasher->stream) {
        hasher_add(&hasher->alone, bytes, length);
        return;
    }
    struct md5_input input = {hasher->stream, bytes, length};
    size_t per_core = length < LEAST_SHARED ? 0 : open_streams / pool_processor_count();
    if (per_core < 2)
        md5_streams_add(MD5_NO_VECTORS, &input, 1);
    else
        add_with_others(input, MIN(per_core, MD5_LANES));
    count_off(hasher, length);
}

struct checksum shared_hasher_finish(struct shared_hasher *hasher)
{
    count_off(hasher, hasher->awaited);
    struct checksum checksum =
        hasher->stream ? md5_stream_finish(hasher->stream) : hasher_finish(&hasher->alone);
    hasher->stream = NULL;
    return checksum;
}
