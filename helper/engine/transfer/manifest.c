#include "engine/transfer/manifest.h"

#include "common/path.h"
#include "engine/target/atomic_write.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* A record is a byte for the kind, one for `in_parts`, eight for the size, and two strings. */
#define FIXED_PART 10

void manifest_add(struct buffer *records, const struct manifest_entry *entry)
{
    uint64_t size = htole64(entry->size);
    const char *version = entry->version ? entry->version : "";
    buffer_add(records, (char[]){(char)entry->kind, (char)entry->in_parts}, 2);
    buffer_add(records, &size, sizeof(size));
    buffer_add(records, version, strlen(version) + 1);
    buffer_add(records, entry->name, strlen(entry->name) + 1);
}

bool manifest_next(struct manifest *manifest, struct manifest_entry *entry)
{
    if (manifest->length < FIXED_PART + 2)
        return false;
    const char *end = manifest->records + manifest->length;
    const char *version = manifest->records + FIXED_PART;
    const char *name = memchr(version, '\0', (size_t)(end - version));
    const char *last = name ? memchr(name + 1, '\0', (size_t)(end - name - 1)) : NULL;
    if (!last || (unsigned char)manifest->records[0] > ENTRY_DIRECTORY)
        return false;
    uint64_t size;
    memcpy(&size, manifest->records + 2, sizeof(size));
    *entry = (struct manifest_entry){(enum entry_kind)manifest->records[0],
                                     manifest->records[1] != 0, le64toh(size), version, name + 1};
    *manifest = (struct manifest){last + 1, (size_t)(end - last - 1)};
    return true;
}

/* A roster holds no directories that have files in them, so their modes are looked up here. */
static void model_directories(struct active_transfer *active, const char *directory)
{
    AUTO_FREE char *name = text_copy(directory);
    while (!atomic_write_expects_directory(active->landing, name)) {
        AUTO_FREE char *path = path_join(active->route->source.path, name);
        struct stat status;
        if (stat(path, &status) == 0)
            atomic_write_expect_directory(active->landing, name, &status);
        if (!*name)
            return;
        text_replace(&name, path_parent(name));
    }
}

void manifest_feed(struct active_transfer *active)
{
    struct manifest manifest = *active->transfer->manifest;
    active->source_exists = true;
    for (struct manifest_entry entry; !active->cancelled && manifest_next(&manifest, &entry);) {
        bool is_directory = entry.kind == ENTRY_DIRECTORY;
        AUTO_FREE char *parent = is_directory ? text_copy(entry.name) : path_parent(entry.name);
        if (!active->store && (*entry.name || is_directory))
            model_directories(active, parent);
        struct item *item =
            is_directory ? item_new_directory(active, entry.name) : item_new(active, entry.name);
        item->entry.kind = entry.kind;
        item->entry.size = entry.size;
        item->entry.in_parts = entry.in_parts;
        item->entry.version = text_copy(entry.version);
        item->is_remembered = active->transfer->manifest_is_old;
        item->is_pinned = !item->is_remembered;
        item_submit(item);
        pool_keep_up(active->pool);
    }
}
