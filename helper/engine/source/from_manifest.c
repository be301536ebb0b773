#include "engine/source/from_manifest.h"

#include "common/path.h"
#include "engine/target/target_tree.h"

/* A manifest holds no directories that have files in them, so their modes are looked up here. */
static void expect_directories(struct active_transfer *active, const char *directory)
{
    AUTO_FREE char *name = text_copy(directory);
    while (!target_tree_expects_directory(active, name)) {
        AUTO_FREE char *path = path_join(active->route->source.path, name);
        struct stat status;
        if (stat(path, &status) == 0)
            target_tree_expect_directory(active, name, &status);
        if (!*name)
            return;
        text_replace(&name, path_parent(name));
    }
}

struct item *from_manifest_item(struct active_transfer *active, const struct manifest_entry *entry)
{
    bool is_directory = entry->kind == ENTRY_DIRECTORY;
    struct item *item =
        is_directory ? item_new_directory(active, entry->name) : item_new(active, entry->name);
    item->entry.kind = entry->kind;
    item->entry.size = entry->size;
    item->entry.in_parts = entry->in_parts;
    item->entry.version = text_copy(entry->version);
    item->entry.uploaded = entry->uploaded;
    item->sample = entry->sample;
    item->is_remembered = active->transfer->manifest_is_old;
    item->is_pinned = !item->is_remembered;
    if (!is_directory && !active->source->is_file_system && active->store->operations->expect)
        active->store->operations->expect(
            active->store, &(struct listed){item->entry.source, entry->size, item->entry.version});
    return item;
}

void from_manifest_submit(struct active_transfer *active)
{
    struct manifest manifest = *active->transfer->manifest;
    struct peer_hooks *peers = active->transfer->peer_hooks;
    bool copies_modes = active->source->is_file_system && active->sink->is_file_system;
    active->source_exists = true;
    for (struct manifest_entry entry;
         !active->run->cancelled && manifest_next(&manifest, &entry);) {
        bool is_directory = entry.kind == ENTRY_DIRECTORY;
        AUTO_FREE char *parent = is_directory ? text_copy(entry.name) : path_parent(entry.name);
        if (copies_modes && (*entry.name || is_directory))
            expect_directories(active, parent);
        if (peers && manifest_may_share(&entry))
            continue;
        item_submit(from_manifest_item(active, &entry));
        pool_keep_up(active->pool);
    }
    if (peers)
        peers->begin(peers, active);
}
