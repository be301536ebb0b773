#include "engine/transfer/item_space.h"

#include "common/clock.h"
#include "common/io.h"
#include "engine/target/atomic_write.h"

#include <sys/param.h>

#define BUSY_PAUSE 0.01
#define SECTOR_SIZE 512

int item_reserve(struct item *item, uint64_t bytes, struct error *error)
{
    struct space_hooks *space_hooks = item->active->transfer->space_hooks;
    struct disk_usage more = {bytes - MIN(bytes, item->claimed), !item->has_inode};
    if (!space_hooks || (more.bytes == 0 && more.inodes == 0))
        return 0;
    if (space_hooks->claim(space_hooks, &more, error) < 0)
        return -1;
    item->claimed += more.bytes;
    item->unfilled += more.bytes;
    item->has_inode = true;
    return 0;
}

void item_filled(struct item *item, uint64_t bytes)
{
    uint64_t before = item->unfilled;
    while (!atomic_compare_exchange_weak(&item->unfilled, &before, before - MIN(before, bytes)))
        continue;
    struct space_hooks *space_hooks = item->active->transfer->space_hooks;
    if (space_hooks)
        space_hooks->release(space_hooks, (struct disk_usage){MIN(before, bytes), 0});
}

bool item_is_cached(const struct item *item)
{
    const struct space_hooks *space_hooks = item->active->transfer->space_hooks;
    return space_hooks && space_hooks->look_up && item->entry.kind == ENTRY_FILE;
}

bool item_reserve_whole(struct item *item)
{
    const struct entry *entry = &item->entry;
    uint64_t size = entry->size;
    struct error error;
    if (entry->status.st_ino)
        size = MIN(size, MAX((uint64_t)entry->status.st_blocks * SECTOR_SIZE, 1));
    if (item_reserve(item, size, &error) == 0)
        return true;
    item_failed(item, &error);
    return false;
}

bool item_miss_cache(struct item *item)
{
    struct error error;
    int found = atomic_write_take_cached(item, &error);
    if (found < 0) {
        item_failed(item, &error);
    } else if (found == LOOKUP_BUSY ||
               (found == LOOKUP_MISS && item->is_remembered && !item->active->store)) {
        /* Waiting in the queue leaves the worker free for the parts that others wait for. */
        clock_sleep(found == LOOKUP_BUSY ? BUSY_PAUSE : 0);
        io_close(&item->cache_lock);
        item->is_remembered &= found == LOOKUP_BUSY;
        item_submit(item);
    } else if (found == LOOKUP_MISS) {
        return true;
    }
    return false;
}

void item_let_go(struct item *item)
{
    struct space_hooks *space_hooks = item->active->transfer->space_hooks;
    if (item->has_inode)
        space_hooks->release(space_hooks,
                             (struct disk_usage){atomic_exchange(&item->unfilled, 0), 1});
    item->has_inode = false;
    io_close(&item->cache_lock);
}
