/* A transfer while it runs: the state that its tasks share, and its failure. */
#pragma once

#include "engine/transfer/endpoints.h"
#include "engine/transfer/retry.h"

#include <stdlib.h>

/* Files above this move in parts. */
#define LARGE_FILE (16 * MIB)
/* What a worker reads or writes at once. */
#define BLOCK_SIZE (256 * KIB)

/* Memory for one block of `length` bytes in all, not cleared. Small files keep workers small. */
static inline char *block_new(uint64_t length)
{
    return memory_checked(malloc(length < BLOCK_SIZE ? length + 1 : BLOCK_SIZE));
}

/* The transfers of one call to the engine. They stop together, and no other run stops with them. */
struct run {
    atomic_bool cancelled;
    atomic_bool interrupted; /* cancelled from outside, not by a failure */
    atomic_bool abandoned;   /* a file system hangs, so it will never finish or be freed */
    pthread_mutex_t lock;    /* guards `unfinished` and the transfers' errors */
    pthread_cond_t finished;
    size_t unfinished;
};

struct active_transfer {
    struct task first_task;
    struct engine *engine;
    struct run *run;
    struct transfer *transfer;
    const struct route *route;
    const struct source_operations *source;
    const struct sink_operations *sink;
    struct store *store; /* of whichever end is one; NULL between file systems */
    struct pool *pool;
    uint64_t (*dispatch)(struct task *item); /* what a worker does with each item */

    char *directory_target;
    char *file_target;
    struct target_tree *tree; /* NULL if the target is a store */

    struct links *links;       /* set if the source is on a file system */
    struct vanished *vanished; /* set if that must stay whole while it is read */
    char *own_target;          /* the name of the target itself, if it lies within the source */

    struct packing *packing; /* set if the source goes out as one archive */
    void (*add_to_archive)(struct active_transfer *active, const char *name);
    bool packed;

    size_t missing_count; /* of the files of its list; the run's lock guards both */
    char *first_missing;

    double started;
    atomic_bool source_exists;
    atomic_bool has_chosen_entry; /* of an archive that is extracted */
    /* An empty object that the rule names may only stand for a directory, until we have looked. */
    enum {
        EMPTY_UNSEEN,
        EMPTY_IN_DOUBT,
        EMPTY_IS_FILE
    } empty_source;
    atomic_size_t listers;
    atomic_size_t tasks;
    bool closing;
    bool is_open; /* see engine_open(): it does not end when its tasks run out */
};

/* What connections= asks for; 0 if the number is ours to choose. */
unsigned active_connections(const struct active_transfer *active);
/* Whether the source counts as absent unless something in it is chosen. */
bool active_needs_match(const struct active_transfer *active);
void active_submit(struct active_transfer *active, struct task *task, enum priority priority);
/* Keeps the transfer from ending until active_let_go(), for work that arrives from outside. */
void active_hold(struct active_transfer *active);
void active_let_go(struct active_transfer *active);
/* For a request to the transfer's store, which is cancelled and throttled with the transfer. */
void active_retry_init(struct retry *retry, struct active_transfer *active, const char *verb,
                       const char *key);
/* For what each listing, push and try of one source would find again. */
void active_note_once(struct active_transfer *active, const char *format, ...) PRINTF_LIKE(2);
/* Keeps the first error, and stops every transfer of the run. */
void active_fail(struct active_transfer *active, const struct error *error);
/* As the hook `release`, if the transfer has one. */
void active_release_space(struct active_transfer *active, struct disk_usage amount);
/* The source does not exist, as `error` explains. */
void active_absent(struct active_transfer *active, const struct error *error);
