#include "engine/archive/write_batch.h"

#include "engine/workers/side_thread.h"

#include <stdlib.h>
#include <sys/param.h>

#define PARCEL_FILES 1024
#define PARCEL_BYTES (4 * MIB)
#define MOST_WRITERS 6
/* The parcels of one archive may take this fraction of the job's memory. */
#define MEMORY_SHARE 32

struct held_file {
    struct item *item;
    char *bytes;
};

struct parcel {
    struct write_batch *write_batch;
    struct held_file files[PARCEL_FILES];
    size_t count;
    uint64_t size;
    struct side_thread thread;
};

/* A ring: one parcel is being filled while the others are written. */
struct write_batch {
    write_batch_writer *write;
    void *context;
    size_t count;
    size_t filling;
    struct parcel ring[];
};

struct write_batch *write_batch_new(uint64_t memory, write_batch_writer *write, void *context)
{
    size_t writers = MIN(pool_processor_count(), MOST_WRITERS);
    size_t count = MAX(2, MIN(writers + 1, memory / MEMORY_SHARE / PARCEL_BYTES));
    struct write_batch *write_batch =
        memory_new(sizeof(*write_batch) + count * sizeof(struct parcel));
    *write_batch = (struct write_batch){write, context, count};
    for (size_t i = 0; i < count; i++)
        write_batch->ring[i].write_batch = write_batch;
    return write_batch;
}

static int write_parcel(void *context, struct error *error)
{
    struct parcel *parcel = context;
    struct write_batch *write_batch = parcel->write_batch;
    bool failed = false;
    for (size_t i = 0; i < parcel->count; i++) {
        struct held_file *file = &parcel->files[i];
        bool is_dropped = failed || file->item->active->run->cancelled;
        if (!is_dropped)
            is_dropped = failed =
                write_batch->write(write_batch->context, file->item, file->bytes, error) < 0;
        if (is_dropped)
            item_free(file->item);
        free(file->bytes);
    }
    parcel->count = parcel->size = 0;
    return failed ? -1 : 0;
}

/* Writes the parcel itself if no thread does. */
static int complete(struct parcel *parcel, struct error *error)
{
    return parcel->thread.is_started ? side_thread_join(&parcel->thread, error)
                                     : write_parcel(parcel, error);
}

int write_batch_add(struct write_batch *write_batch, struct item *item, char *bytes,
                    struct error *error)
{
    struct parcel *parcel = &write_batch->ring[write_batch->filling];
    if (parcel->count == PARCEL_FILES || parcel->size + item->entry.size > PARCEL_BYTES) {
        struct error ignored;
        side_thread_start(&parcel->thread, write_parcel, parcel, &ignored);
        write_batch->filling = (write_batch->filling + 1) % write_batch->count;
        parcel = &write_batch->ring[write_batch->filling];
        if (complete(parcel, error) < 0)
            return -1;
    }
    parcel->files[parcel->count++] = (struct held_file){item, bytes};
    parcel->size += item->entry.size;
    return 0;
}

int write_batch_settle(struct write_batch *write_batch, struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < write_batch->count; i++)
        result |=
            complete(&write_batch->ring[(write_batch->filling + i) % write_batch->count], error);
    return result;
}
