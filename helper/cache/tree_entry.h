/*
 * A cache entry that is an unpacked archive: a record, and a read-only directory beside it that is
 * named by the record's inode. The record is made first and removed last, so a tree that was cut
 * short can be evicted. Only a whole tree's record has the name by which it is looked up.
 * Each job that uses the tree holds a shared lock on the record.
 */
#pragma once

#include "engine/transfer/transfer.h"

#include <pthread.h>

/* Ends the name of each record. */
#define TREE_ENTRY_SUFFIX " (unpacked)"

/* Holds the tree whose record is at `entry`, and describes it, if there is one. */
bool tree_entry_open(const char *entry, struct cached_tree *tree);
/* Whether the open tree is as it was sealed. */
bool tree_entry_is_intact(struct cached_tree *tree);
/* Holds a new, empty tree, which nobody else can find. */
int tree_entry_create(const char *entry, struct cached_tree *tree, struct error *error);
/* Makes the tree read-only, and records it. `usage` receives what it takes of the disk. */
int tree_entry_seal(struct cached_tree *tree, struct disk_usage *usage, struct error *error);
/* Lets others find the sealed tree at `entry`, unless another is there. */
bool tree_entry_publish(struct cached_tree *tree, const char *entry);
/* Nobody finds the tree any more, but those who have it keep it. */
void tree_entry_withdraw(struct cached_tree *tree);
/* Lets go. A tree that cannot be found is removed, unless it is in use. Harmless on a zeroed one.
 */
void tree_entry_close(struct cached_tree *tree);

/* These are for any file among a cache's entries. */
bool tree_entry_is_record(const char *name, const struct stat *status);
/* Returns whether the tree is in use. */
bool tree_entry_measure(const char *entry, struct disk_usage *usage);
/* Returns false if the tree is in use, or cannot be removed. */
bool tree_entry_evict(const char *entry);

/* The trees that one job uses until it ends. Starts zeroed. */
struct held_trees {
    pthread_mutex_t lock;
    struct cached_tree *trees;
    size_t count;
};

/* Takes over `tree`. */
void held_trees_add(struct held_trees *held, struct cached_tree *tree);
void held_trees_close(struct held_trees *held);
