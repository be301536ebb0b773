/*
 * One user's cache on one node: a directory of read-only files, each a hard link to a copy that a
 * job once fetched. An entry is in use while it has another link, and its change time is its last
 * use. Unpacked archives are among them; see tree_entry.h.
 */
#pragma once

#include "common/space/space_manager.h"
#include "fs/cache_path.h"
#include "plan/location.h"
#include "stores/store.h"

#include <sys/stat.h>

#define CACHE_DIR_FORMAT 1
#define CACHE_DIR_ALL_IDLE ((struct idle_group){UINT64_MAX, {UINT64_MAX, UINT64_MAX}})

struct cache_dir_entry {
    char *name;
    struct disk_usage usage;
    uint64_t last_use; /* nanoseconds since the epoch */
    bool in_use;
    bool is_tree;
};

/*
 * The path of the entry for `path` in a source, whose store is NULL on a file system. `detail` is a
 * version, or what a listing selects. `suffix` follows the URL in the entry's name.
 */
char *cache_dir_locate(const char *cache_dir, const struct store *store,
                       const struct location *source, const char *path, const char *detail,
                       const char *suffix);
/* For an entry that holds `what` of a file. With an `owner`, it is for that job alone. */
char *cache_dir_suffix(const char *what, const char *owner);
void cache_dir_remove_owned(const char *cache_dir, const char *owner);
/* The URL in an entry's name, or as much of its end as fitted. */
char *cache_dir_url(const char *name);
/* Makes `entry` a link to `file`. Returns -1 with errno set. */
int cache_dir_add(const char *cache_dir, const char *file, const char *entry);
/* Makes an entry of these bytes, if it can. */
void cache_dir_save(const char *cache_dir, const char *entry, const struct buffer *bytes);

/* Least recently used first. */
size_t cache_dir_list(const char *cache_dir, struct cache_dir_entry **entries);
void cache_dir_free_list(struct cache_dir_entry *entries, size_t count);
/* Shows the inode of each entry. */
void cache_dir_each_inode(const char *cache_dir, void (*visit)(void *context, uint64_t inode),
                          void *context);
/* As space_manager_caches wants them. Eviction returns what it freed. */
void cache_dir_usage(const char *cache_dir, struct buffer *lines);
struct disk_usage cache_dir_evict(const char *cache_dir, struct idle_group share);
void cache_dir_evict_used_since(const char *cache_dir, uint64_t time);

/* For the cache of `sstage run`, in a scratch root that others may share. */
int cache_dir_make_private(const char *cache_dir, struct error *error);
/* Adds the paths that may be directories of the jobs that go with a cache, whoever owns them. */
void cache_dir_list_jobs(const char *cache_dir, struct strings *directories);
