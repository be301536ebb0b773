#include "cache/tree_entry.h"

#include "cache/tree_seal.h"
#include "common/io.h"
#include "common/lock.h"
#include "common/path.h"
#include "fs/tree.h"
#include "fs/tree_usage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RANDOM_DIGITS 16
#define MOST_TRIES 8

struct record {
    uint64_t seal;
    struct disk_usage usage;
};

static bool read_record(const struct cached_tree *tree, struct record *record)
{
    return io_read_at(tree->fd, record, sizeof(*record), 0) == sizeof(*record);
}

/* The same URL, after a hash that no look-up arrives at. */
static char *private_name(const char *entry)
{
    char digits[RANDOM_DIGITS + 1];
    text_random(digits, sizeof(digits));
    const char *name = path_name(entry);
    return text_format("%.*s%s%s", (int)(name - entry), entry, digits,
                       name + strnlen(name, RANDOM_DIGITS));
}

static void forget(struct cached_tree *tree)
{
    if (tree->record) {
        /* A forked child may share the descriptor. */
        lock_drop(tree->fd, 0, 1);
        close(tree->fd);
    }
    free(tree->record);
    free(tree->path);
    *tree = (struct cached_tree){0};
}

/* `take` locks the record, which may have lost its name just before. */
static bool open_record(const char *entry, int flags, bool (*take)(int, uint64_t, uint64_t),
                        struct cached_tree *tree)
{
    struct stat opened;
    struct stat named;
    int fd = open(entry, flags | O_RDWR | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 || (take && !take(fd, 0, 1)) || fstat(fd, &opened) < 0 || lstat(entry, &named) < 0 ||
        named.st_ino != opened.st_ino) {
        io_close(&fd);
        return false;
    }
    AUTO_FREE char *entries = path_parent(entry);
    *tree = (struct cached_tree){.path = text_format("%s/%ju", entries, (uintmax_t)opened.st_ino),
                                 .record = text_copy(entry),
                                 .fd = fd};
    return true;
}

static bool remove_directory(const char *path)
{
    return tree_empty(path, &(struct error){0}) == 0 && (rmdir(path) == 0 || errno == ENOENT);
}

bool tree_entry_open(const char *entry, struct cached_tree *tree)
{
    if (!open_record(entry, 0, lock_share, tree))
        return false;
    tree->is_published = true;
    futimens(tree->fd, NULL);
    return true;
}

bool tree_entry_is_intact(struct cached_tree *tree)
{
    struct record record;
    uint64_t seal;
    return read_record(tree, &record) && tree_seal_read(tree, &seal) && seal == record.seal;
}

/* An eviction may take the directory of entries, or the record before it is locked. */
int tree_entry_create(const char *entry, struct cached_tree *tree, struct error *error)
{
    AUTO_FREE char *entries = path_parent(entry);
    for (int tries = 0; !tree->record && tries < MOST_TRIES; tries++) {
        AUTO_FREE char *name = private_name(entry);
        mkdir(entries, S_IRWXU);
        open_record(name, O_CREAT | O_EXCL, lock_share, tree);
    }
    if (!tree->record || !remove_directory(tree->path) || mkdir(tree->path, ACCESSPERMS) < 0)
        return error_system(error, "cannot create a directory in %s", entries);
    return 0;
}

int tree_entry_seal(struct cached_tree *tree, struct disk_usage *usage, struct error *error)
{
    struct record record;
    if (!tree_seal_protect(tree->path) || !tree_seal_read(tree, &record.seal))
        return error_set(error, "its directories are nested too deep, or cannot be made read-only");
    *usage = record.usage = tree_usage(tree->path);
    if (io_write_at(tree->fd, &record, sizeof(record), 0) < 0)
        return error_system(error, "cannot write %s", tree->record);
    return 0;
}

bool tree_entry_publish(struct cached_tree *tree, const char *entry)
{
    if (link(tree->record, entry) < 0)
        return false;
    unlink(tree->record);
    text_replace(&tree->record, text_copy(entry));
    return tree->is_published = true;
}

void tree_entry_withdraw(struct cached_tree *tree)
{
    AUTO_FREE char *name = private_name(tree->record);
    if (rename(tree->record, name) < 0)
        return;
    text_replace(&tree->record, text_copy(name));
    tree->is_published = false;
}

static bool remove_entry(const struct cached_tree *tree)
{
    return remove_directory(tree->path) && unlink(tree->record) == 0;
}

void tree_entry_close(struct cached_tree *tree)
{
    if (tree->is_published)
        futimens(tree->fd, NULL);
    else if (tree->record && lock_take(tree->fd, 0, 1))
        remove_entry(tree);
    forget(tree);
}

bool tree_entry_is_record(const char *name, const struct stat *status)
{
    return (status->st_mode & S_IWUSR) && text_ends(name, TREE_ENTRY_SUFFIX);
}

bool tree_entry_measure(const char *entry, struct disk_usage *usage)
{
    struct cached_tree tree;
    struct record record = {0};
    if (!open_record(entry, 0, NULL, &tree))
        return false;
    bool in_use = lock_find(tree.fd, 0, 1) > 0;
    if (!read_record(&tree, &record) && !in_use)
        record.usage = tree_usage(tree.path);
    *usage = disk_usage_sum(*usage, record.usage);
    forget(&tree);
    return in_use;
}

bool tree_entry_evict(const char *entry)
{
    struct cached_tree tree;
    if (!open_record(entry, 0, lock_take, &tree))
        return errno == ENOENT;
    tree_entry_withdraw(&tree);
    bool is_removed = remove_entry(&tree);
    forget(&tree);
    return is_removed;
}

void held_trees_add(struct held_trees *held, struct cached_tree *tree)
{
    pthread_mutex_lock(&held->lock);
    *ARRAY_APPEND(held->trees, held->count) = *tree;
    pthread_mutex_unlock(&held->lock);
    *tree = (struct cached_tree){0};
}

void held_trees_close(struct held_trees *held)
{
    while (held->count > 0)
        tree_entry_close(&held->trees[--held->count]);
    free(held->trees);
    held->trees = NULL;
}
