/*
 * Small files that arrive one after another, held in memory and written by several threads. The
 * kernel makes a directory's entries one at a time, so each thread gets a long run of neighbours.
 */
#pragma once

#include "engine/transfer/item.h"

#define LARGEST_IN_BATCH (128 * KIB)

/* Called from many threads at once. Ends the item, unless it fails. */
typedef int write_batch_writer(void *context, struct item *item, const char *bytes,
                               struct error *error);

struct write_batch;

/* `memory` is what the job may use. Once settled, the result goes to free(). */
struct write_batch *write_batch_new(uint64_t memory, write_batch_writer *write, void *context);
/* Takes the item and its bytes over, unless it fails, which it does for an earlier item. */
int write_batch_add(struct write_batch *batch, struct item *item, char *bytes, struct error *error);
/* Waits until all have been written. */
int write_batch_settle(struct write_batch *batch, struct error *error);
