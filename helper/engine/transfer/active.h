/* A transfer while it runs: its tasks, its failure and its end. */
#pragma once

#include "engine/engine.h"
#include "engine/workers/pool.h"

#include <stdlib.h>

/* Files above this move in parts. */
#define LARGE_FILE (16 * MIB)
/* What a worker reads or writes at once. */
#define BLOCK_SIZE (256 * KIB)

/* Room for one block of `length` bytes in all, not cleared. Small files keep workers small. */
static inline char *block_new(uint64_t length)
{
    return memory_checked(malloc(length < BLOCK_SIZE ? length + 1 : BLOCK_SIZE));
}

struct flow {
    struct task first_task;
    struct engine *engine;
    struct transfer *transfer;
    const struct route *route;
    struct store *store; /* NULL between file systems */
    struct pool *pool;

    char *directory_target;
    char *file_target;
    struct landing *landing; /* NULL if the target is a store */

    struct links *links;   /* set if the source is on a file system */
    struct losses *losses; /* set if that must stay whole while it is read */
    char *own_target;      /* the name of the target itself, if it lies within the source */

    struct packing *packing; /* set if the source goes out as one archive */
    bool packed;

    double started;
    atomic_bool cancelled;
    atomic_bool interrupted; /* from outside, not by a failure */
    atomic_bool source_exists;
    atomic_size_t listers;
    atomic_size_t tasks;
    bool closing;
};

/* Works out the targets. All flows of a run do so before any starts to write. */
void flow_aim(struct flow *flow);
/* What connections= asks for; 0 if the number is ours to choose. */
unsigned flow_connections(const struct flow *flow);
/* Whether the source counts as absent unless something in it is chosen. */
bool flow_needs_match(const struct flow *flow);
void flow_start(struct flow *flow);
void flow_submit(struct flow *flow, struct task *task, enum lane lane);
void flow_task_finished(void *owner);
/* For what each listing, push and try of one source would find again. */
void flow_note_once(struct flow *flow, const char *format, ...) PRINTF_LIKE(2);
/* Keeps the first error, and stops every flow of the run. */
void flow_fail(struct flow *flow, const struct error *error);
/* The source does not exist, as `error` explains. */
void flow_absent(struct flow *flow, const struct error *error);
void flow_free(struct flow *flow);
