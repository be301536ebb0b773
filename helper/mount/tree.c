#include "mount/tree.h"

#include "common/clock.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_BUCKETS 1024

static struct node **bucket_of(const struct tree *tree, const struct node *parent, const char *name)
{
    return &tree->buckets[text_hash(name, strlen(name), (uintptr_t)parent) % tree->bucket_count];
}

static void insert(struct tree *tree, struct node *node)
{
    struct node **bucket = bucket_of(tree, node->parent, node->name);
    node->next_in_bucket = *bucket;
    *bucket = node;
}

static void grow(struct tree *tree)
{
    AUTO_FREE struct node **old = tree->buckets;
    size_t old_count = tree->bucket_count;
    tree->bucket_count = old_count ? 2 * old_count : FIRST_BUCKETS;
    tree->buckets = memory_new(tree->bucket_count * sizeof(struct node *));
    for (size_t i = 0; i < old_count; i++)
        for (struct node *node = old[i], *next; node; node = next) {
            next = node->next_in_bucket;
            insert(tree, node);
        }
}

struct node *tree_add(struct tree *tree, struct node *parent, const struct directory_entry *entry)
{
    const char *version = FIRST_OF(entry->version, "");
    size_t name_size = strlen(entry->name) + 1;
    size_t version_size = strlen(version) + 1;
    struct node *node =
        memory_new(offsetof(struct node, name) + sizeof(void *) + name_size + version_size);
    node->parent = parent;
    node->size = entry->size;
    node->modified = (int64_t)clock_to_nanoseconds(entry->modified);
    node->mode = (uint16_t)entry->mode;
    node->comes_whole = entry->only_whole;
    memcpy(node->name, entry->name, name_size);
    memcpy(node->name + name_size, version, version_size);
    if (tree->count++ >= 2 * tree->bucket_count)
        grow(tree);
    insert(tree, node);
    if (!parent)
        tree->root = node;
    return node;
}

struct node *tree_find(const struct tree *tree, const struct node *parent, const char *name)
{
    struct node *node = *bucket_of(tree, parent, name);
    while (node && (node->parent != parent || strcmp(node->name, name) != 0))
        node = node->next_in_bucket;
    return node;
}

struct folder *node_folder(struct node *directory)
{
    if (!directory->folder)
        directory->folder = memory_new(sizeof(struct folder));
    return directory->folder;
}

const char *node_version(const struct node *node)
{
    return node->name + strlen(node->name) + 1;
}

static void add_path(struct buffer *path, const struct node *node)
{
    if (node->parent && node->parent->parent) {
        add_path(path, node->parent);
        buffer_add_char(path, '/');
    }
    buffer_add_text(path, node->name);
}

char *node_path(const struct node *node)
{
    struct buffer path = {0};
    add_path(&path, node);
    return buffer_take(&path);
}
