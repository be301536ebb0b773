#include "engine/target/sync_batch.h"

#include "common/io.h"
#include "engine/target/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A few files are synced one by one: syncfs() would also wait for other programs' data. */
#define FILES_BEFORE_BATCHING 32
/* A disk that is kept busy leaves little for the last sync, which nothing else overlaps. */
#define LEAST_FILES 1024
#define LEAST_BYTES (32 * MIB)
/* How many times that may gather while a sync runs. */
#define BACKLOG 8

void sync_batch_init(struct sync_batch *batch, const char *directory)
{
    struct statfs system;
    struct stat status;
    *batch = (struct sync_batch){.lock = PTHREAD_MUTEX_INITIALIZER};
    batch->disk = directory ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (batch->disk >= 0 && fstatfs(batch->disk, &system) == 0 &&
        fstat(batch->disk, &status) == 0 &&
        (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
         system.f_type == BTRFS_SUPER_MAGIC))
        batch->device = status.st_dev;
    else
        io_close(&batch->disk);
}

bool sync_batch_takes(struct sync_batch *batch, const struct item *item, dev_t device)
{
    return batch->disk >= 0 && device == batch->device && !item->is_large &&
           ++batch->offered > FILES_BEFORE_BATCHING;
}

/* Called with the lock held, and lets go of it meanwhile. */
static void publish_items(struct sync_batch *batch)
{
    struct item *items = batch->items;
    batch->items = NULL;
    batch->files = batch->bytes = 0;
    batch->syncs_running++;
    pthread_mutex_unlock(&batch->lock);
    int result = items ? syncfs(batch->disk) : 0;
    int cause = errno;
    for (struct item *next; items; items = next) {
        next = items->next_in_batch;
        errno = cause;
        publish_item(items, result);
    }
    pthread_mutex_lock(&batch->lock);
    batch->syncs_running--;
}

void sync_batch_add(struct sync_batch *batch, struct item *item)
{
    /* Thousands of items wait here, and each lock on the cache is a descriptor. */
    item_release(item);
    pthread_mutex_lock(&batch->lock);
    item->next_in_batch = batch->items;
    batch->items = item;
    batch->files++;
    batch->bytes += item->entry.size;
    size_t times = batch->syncs_running ? BACKLOG : 1;
    if (batch->files >= times * LEAST_FILES || batch->bytes >= times * LEAST_BYTES)
        publish_items(batch);
    pthread_mutex_unlock(&batch->lock);
}

int sync_batch_finish(struct sync_batch *batch)
{
    pthread_mutex_lock(&batch->lock);
    publish_items(batch);
    pthread_mutex_unlock(&batch->lock);
    return sync_batch_covers(batch, batch->device) ? syncfs(batch->disk) : 0;
}

bool sync_batch_covers(const struct sync_batch *batch, dev_t device)
{
    return batch->offered > FILES_BEFORE_BATCHING && device == batch->device;
}

void sync_batch_free(struct sync_batch *batch)
{
    io_close(&batch->disk);
    pthread_mutex_destroy(&batch->lock);
}
