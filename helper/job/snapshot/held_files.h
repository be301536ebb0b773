/*
 * Keeps the bytes of outputs as they were at one moment, whatever the script then does to them.
 * A small file is copied. A large one is held under a read lease, and is copied only if somebody
 * opens it for writing, who waits meanwhile.
 */
#pragma once

#include "job/state/job.h"

#include <pthread.h>

struct held_file {
    char *content;      /* a path to the bytes */
    struct stat status; /* of the original */
    bool is_protected;  /* false if its writer can still change it */
    bool is_reliable;   /* the original cannot change and keep its fingerprint */
    bool was_growing;

    int fd;     /* -1 for a file that was copied at once */
    char *name; /* in our directory, of a copy or of a hard link */
    uint64_t key;
    unsigned users;
    bool is_leased;
    bool is_linked;
};

struct held_files {
    struct job *job;
    pthread_mutex_t lock;
    _Atomic uint64_t last_number;
    struct u64_map shared; /* a fingerprint -> its held file */
    struct held_file **leased;
    size_t leased_count;
    size_t descriptors;
    pthread_t thread; /* answers when a lease is broken */
    _Atomic pid_t thread_id;
    atomic_bool stops;
};

struct hold_request {
    const char *path;
    uint64_t key;     /* of its destination */
    uint64_t settled; /* a file changed after this time may change again unnoticed */
    bool times_are_reliable;
    bool is_log;        /* it is taken to do nothing but grow, so a large one is not copied */
    bool must_be_whole; /* fail with ERROR_TRANSIENT if it is open for writing */
    bool is_owed;       /* held_files_restore() brings it back if the script removes it */
};

void held_files_init(struct held_files *files, struct job *job);
/* From any thread. ERROR_ABSENT if the file is gone, ERROR_CHANGED if it does not keep still. */
struct held_file *held_files_add(struct held_files *files, const struct hold_request *request,
                                 struct error *error);
void held_files_release(struct held_files *files, struct held_file *file);
/* All must have been released. */
void held_files_free(struct held_files *files);

/* Puts each owed file that the script has removed back in $STAGE_DIR. Needs no living agent. */
void held_files_restore(const struct job_identity *identity);
