/* The names that a mount has learnt. None is ever changed or forgotten, so versions stay pinned. */
#pragma once

#include "engine/directory.h"

/* Fits millions in memory: add no field lightly. */
struct node {
    struct node *parent; /* NULL for the root */
    struct node *next_in_bucket;
    union { /* each is made when it is first needed */
        struct folder *folder;
        struct block *block; /* of a file that has only one */
        struct large_file *large;
    };
    uint64_t size;
    int64_t modified;    /* nanoseconds since the epoch */
    uint32_t position;   /* in its parent's `children`, from 1; 0 until a listing has shown it */
    uint16_t mode;       /* 0: the job was told that there is no such name */
    bool comes_whole;    /* its server cannot send it in ranges; no bit, as it is read unlocked */
    bool is_counted : 1; /* among the files that were fetched */
    bool was_read : 1;
    bool was_predicted : 1; /* fetched because the files before it were read in order */
    bool has_failed : 1;    /* so it is not fetched or listed again unasked */
    char name[];            /* followed by the version, or a link's text */
};

struct folder {
    struct node **children; /* in the order of the listing */
    uint32_t count;
    struct directory_cursor *cursor; /* while there are pages to come */
    bool is_complete;
    bool is_loading;
    uint32_t pages;
    uint32_t lookups; /* of names that the pages so far could not answer */
    uint32_t entered; /* subdirectories that the job has looked into */
    uint32_t listed_ahead;

    /* How the job reads its files; see prefetch.h. */
    uint32_t last_position;
    uint32_t streak;
    uint32_t scattered_files; /* these three include all that is below it */
    uint64_t scattered_weight;
    uint64_t weight;
    uint32_t swept; /* children */
    bool is_in_sweep;
    struct node *next_in_sweep;
};

struct tree {
    struct node *root;
    struct node **buckets;
    size_t bucket_count;
    size_t count;
};

/* With a NULL `parent`, makes the root. `entry->version` may be NULL. */
struct node *tree_add(struct tree *tree, struct node *parent, const struct directory_entry *entry);
struct node *tree_find(const struct tree *tree, const struct node *parent, const char *name);
struct folder *node_folder(struct node *directory);
const char *node_version(const struct node *node);
/* Its name below the root, for which that is "". */
char *node_path(const struct node *node);
