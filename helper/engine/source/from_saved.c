#include "engine/source/from_saved.h"

#include "engine/transfer/item.h"

static void expect_directories(struct active_transfer *active, const struct saved_listing *listing)
{
    for (size_t i = 0; active->sink->expect_directory && i < listing->directory_count; i++) {
        const struct saved_entry *directory = &listing->directories[i];
        if (directory->kind == ENTRY_LINK)
            active->sink->expect_link_replaced(active, directory->name);
        else
            active->sink->expect_directory(active, directory->name, &directory->status);
    }
}

void from_saved_submit(struct active_transfer *active)
{
    const struct saved_listing *listing = active->transfer->saved;
    if (listing->absence) {
        active_absent(active, listing->absence);
        return;
    }
    active->source_exists = true;
    expect_directories(active, listing);
    for (size_t i = 0; i < listing->count && !active->run->cancelled; i++) {
        const struct saved_entry *saved = &listing->entries[i];
        struct item *item = saved->kind == ENTRY_DIRECTORY ? item_new_directory(active, saved->name)
                                                           : item_new(active, saved->name);
        item->entry.saved = saved;
        item->entry.kind = saved->kind;
        item->entry.status = saved->status;
        item->entry.size = saved->kind == ENTRY_FILE ? (uint64_t)saved->status.st_size : 0;
        item->entry.link_text = text_copy(saved->link_text);
        item_submit(item);
        pool_keep_up(active->pool);
    }
}
