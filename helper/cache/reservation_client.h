/* Scratch space for one process, asked for in steps so that small files cost no request. */
#pragma once

#include "cache/space_wait.h"
#include "common/space/space_manager.h"

#include <pthread.h>

struct reservation_client {
    /* As space_manager_ask(), wherever that runs. */
    struct space_manager_answer (*ask)(void *context, struct disk_usage wanted);
    void *context;
    struct space_wait *wait;
    /* Optional. Removes what reservation_client_borrow() has granted. */
    void (*give_back)(void *context);
    void *borrower;
    const char *directory;
    uint64_t capacity;     /* of the file system, for an ordinary user */
    uint64_t memory_limit; /* the job's, if the file system is in memory; else 0 */

    uint64_t inode_capacity; /* 0 if there is no limit */
    uint64_t block_size;
    pthread_mutex_t turn; /* of the threads that were refused, only its holder asks again */
    pthread_mutex_t lock;
    struct disk_usage unfilled; /* reserved, and not on the disk yet */
    struct disk_usage spare;
    uint64_t filled_unreported;
    double reported_at;
    bool has_lapsed;
    atomic_bool has_failed;
    struct error failure; /* which every later refusal repeats */
    _Atomic uint64_t bytes_in_all;
    _Atomic uint64_t bytes_borrowed;
};

/* For $STAGE_DIR. `memory` is the job's limit, or UINT64_MAX. The caller sets `ask` and `wait`. */
int reservation_client_init(struct reservation_client *client, const char *directory,
                            uint64_t memory, struct error *error);
/*
 * Rounds `amount` up to whole blocks. Waits if it is others who hold the space, and then fails with
 * ERROR_NO_SPACE. What could never fit fails at once, with another kind.
 */
int reservation_client_reserve(struct reservation_client *client, struct disk_usage *amount,
                               struct error *error);
/*
 * For bytes that the job can do without. Never waits, and `give_back` is called before any other
 * reservation would wait or fail. They are released like any others.
 */
bool reservation_client_borrow(struct reservation_client *client, uint64_t bytes);
/* Keeps the reservation alive. Fails if that had lapsed, and the space has gone to another job. */
int reservation_client_release(struct reservation_client *client, struct disk_usage amount,
                               struct error *error);
/* Gives back all that is left. */
void reservation_client_end(struct reservation_client *client);
