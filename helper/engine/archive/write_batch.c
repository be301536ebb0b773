#include "engine/archive/write_batch.h"

#include "engine/workers/side_thread.h"

#include <stdlib.h>
#include <sys/param.h>

#define GROUP_FILES 1024
#define GROUP_BYTES (4 * MIB)
#define MOST_WRITERS 6
/* The groups of one archive may take this fraction of the job's memory. */
#define MEMORY_SHARE 32

struct held_file {
    struct item *item;
    char *bytes;
};

struct file_group {
    struct write_batch *batch;
    struct held_file files[GROUP_FILES];
    size_t count;
    uint64_t size;
    struct side_thread thread;
};

/* A ring: one group is being filled while the others are written. */
struct write_batch {
    write_batch_writer *write;
    void *context;
    size_t count;
    size_t filling;
    struct file_group ring[];
};

struct write_batch *write_batch_new(uint64_t memory, write_batch_writer *write, void *context)
{
    size_t writers = MIN(pool_processor_count(), MOST_WRITERS);
    size_t count = MAX(2, MIN(writers + 1, memory / MEMORY_SHARE / GROUP_BYTES));
    struct write_batch *batch = memory_new(sizeof(*batch) + count * sizeof(struct file_group));
    *batch = (struct write_batch){write, context, count};
    for (size_t i = 0; i < count; i++)
        batch->ring[i].batch = batch;
    return batch;
}

static int write_group(void *context, struct error *error)
{
    struct file_group *file_group = context;
    struct write_batch *batch = file_group->batch;
    bool failed = false;
    for (size_t i = 0; i < file_group->count; i++) {
        struct held_file *file = &file_group->files[i];
        bool is_dropped = failed || file->item->active->run->cancelled;
        if (!is_dropped)
            is_dropped = failed = batch->write(batch->context, file->item, file->bytes, error) < 0;
        if (is_dropped)
            item_free(file->item);
        free(file->bytes);
    }
    file_group->count = file_group->size = 0;
    return failed ? -1 : 0;
}

/* Writes the group itself if no thread does. */
static int complete(struct file_group *file_group, struct error *error)
{
    return file_group->thread.is_started ? side_thread_join(&file_group->thread, error)
                                         : write_group(file_group, error);
}

int write_batch_add(struct write_batch *batch, struct item *item, char *bytes, struct error *error)
{
    struct file_group *file_group = &batch->ring[batch->filling];
    if (file_group->count == GROUP_FILES || file_group->size + item->entry.size > GROUP_BYTES) {
        struct error ignored;
        side_thread_start(&file_group->thread, write_group, file_group, &ignored);
        batch->filling = (batch->filling + 1) % batch->count;
        file_group = &batch->ring[batch->filling];
        if (complete(file_group, error) < 0)
            return -1;
    }
    file_group->files[file_group->count++] = (struct held_file){item, bytes};
    file_group->size += item->entry.size;
    return 0;
}

int write_batch_settle(struct write_batch *batch, struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < batch->count; i++)
        result |= complete(&batch->ring[(batch->filling + i) % batch->count], error);
    return result;
}
