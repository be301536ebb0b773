/* On a local disk, one syncfs() for many small files beats an fsync() for each. */
#pragma once

#include "engine/transfer/item.h"

struct sync_batch {
    int disk; /* -1 unless the target is on a local disk */
    dev_t device;
    atomic_size_t offered;
    pthread_mutex_t lock;
    struct item *items;
    size_t files;
    uint64_t bytes;
    unsigned syncs_running;
};

/* With no `directory`, the batch takes nothing. */
void sync_batch_init(struct sync_batch *batch, const char *directory);
/* Whether this file should be added, rather than synced by itself. */
bool sync_batch_takes(struct sync_batch *batch, const struct item *item, dev_t device);
void sync_batch_add(struct sync_batch *batch, struct item *item);
/* Publishes what is left, and syncs the names. Returns -1 with errno set. */
int sync_batch_finish(struct sync_batch *batch);
/* Whether finishing has synced the directories on this device. */
bool sync_batch_covers(const struct sync_batch *batch, dev_t device);
void sync_batch_free(struct sync_batch *batch);
