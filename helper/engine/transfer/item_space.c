#include "engine/transfer/item_space.h"

#include <sys/param.h>

#define SECTOR_SIZE 512

int item_reserve(struct item *item, uint64_t bytes, struct error *error)
{
    struct space_hooks *space_hooks = item->active->transfer->space_hooks;
    struct disk_usage more = {bytes - MIN(bytes, item->reserved), !item->has_inode};
    if (!space_hooks || (more.bytes == 0 && more.inodes == 0))
        return 0;
    if (space_hooks->reserve(space_hooks, &more, error) < 0)
        return -1;
    item->reserved += more.bytes;
    item->unfilled += more.bytes;
    item->has_inode = true;
    return 0;
}

void item_filled(struct item *item, uint64_t bytes)
{
    uint64_t before = item->unfilled;
    while (!atomic_compare_exchange_weak(&item->unfilled, &before, before - MIN(before, bytes)))
        continue;
    active_release_space(item->active, (struct disk_usage){MIN(before, bytes), 0});
}

bool item_is_cached(const struct item *item)
{
    const struct space_hooks *space_hooks = item->active->transfer->space_hooks;
    return space_hooks && space_hooks->look_up && item->entry.kind == ENTRY_FILE &&
           !item->is_from_archive;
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
