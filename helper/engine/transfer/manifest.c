#include "engine/transfer/manifest.h"

#include "common/path.h"
#include "engine/target/atomic_write.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* A record is a byte for the kind, one for `in_parts`, eight for the size, and two strings. */
#define FIXED_PART 10

void roster_add(struct buffer *records, const struct roster_entry *entry)
{
    uint64_t size = htole64(entry->size);
    const char *version = entry->version ? entry->version : "";
    buffer_add(records, (char[]){(char)entry->kind, (char)entry->in_parts}, 2);
    buffer_add(records, &size, sizeof(size));
    buffer_add(records, version, strlen(version) + 1);
    buffer_add(records, entry->name, strlen(entry->name) + 1);
}

bool roster_next(struct roster *roster, struct roster_entry *entry)
{
    if (roster->length < FIXED_PART + 2)
        return false;
    const char *end = roster->records + roster->length;
    const char *version = roster->records + FIXED_PART;
    const char *name = memchr(version, '\0', (size_t)(end - version));
    const char *last = name ? memchr(name + 1, '\0', (size_t)(end - name - 1)) : NULL;
    if (!last || (unsigned char)roster->records[0] > ENTRY_DIRECTORY)
        return false;
    uint64_t size;
    memcpy(&size, roster->records + 2, sizeof(size));
    *entry = (struct roster_entry){(enum entry_kind)roster->records[0], roster->records[1] != 0,
                                   le64toh(size), version, name + 1};
    *roster = (struct roster){last + 1, (size_t)(end - last - 1)};
    return true;
}

/* A roster holds no directories that have files in them, so their modes are looked up here. */
static void model_directories(struct flow *flow, const char *directory)
{
    AUTO_FREE char *name = text_copy(directory);
    while (!landing_expects_directory(flow->landing, name)) {
        AUTO_FREE char *path = path_join(flow->route->source.path, name);
        struct stat status;
        if (stat(path, &status) == 0)
            landing_expect_directory(flow->landing, name, &status);
        if (!*name)
            return;
        text_replace(&name, path_parent(name));
    }
}

void roster_feed(struct flow *flow)
{
    struct roster roster = *flow->transfer->roster;
    flow->source_exists = true;
    for (struct roster_entry entry; !flow->cancelled && roster_next(&roster, &entry);) {
        bool is_directory = entry.kind == ENTRY_DIRECTORY;
        AUTO_FREE char *parent = is_directory ? text_copy(entry.name) : path_parent(entry.name);
        if (!flow->store && (*entry.name || is_directory))
            model_directories(flow, parent);
        struct item *item =
            is_directory ? item_new_directory(flow, entry.name) : item_new(flow, entry.name);
        item->entry.kind = entry.kind;
        item->entry.size = entry.size;
        item->entry.in_parts = entry.in_parts;
        item->entry.version = text_copy(entry.version);
        item->is_remembered = flow->transfer->roster_is_old;
        item->is_pinned = !item->is_remembered;
        item_submit(item);
        pool_keep_up(flow->pool);
    }
}
