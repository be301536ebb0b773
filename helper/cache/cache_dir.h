/*
 * One user's cache on one node: a directory of read-only files, each a hard link to a copy that a
 * job once fetched. An entry is in use while it has another link, and its change time is its last
 * use.
 */
#pragma once

#include "common/space/space_manager.h"

#include <sys/stat.h>

#define SHELF_FORMAT 1
#define SHELF_ALL_IDLE ((struct idle_group){UINT64_MAX, {UINT64_MAX, UINT64_MAX}})

struct shelf_entry {
    char *name;
    uint64_t bytes;
    uint64_t last_use; /* nanoseconds since the epoch */
    bool in_use;
};

/* The path of the entry that `identity` determines. `url` is for people, and holds no secret. */
char *shelf_path(const char *shelf, const struct buffer *identity, const char *url);
/* The URL in an entry's name, or as much of its end as fitted. */
char *shelf_url(const char *name);
/* Makes the directory of entries, if eviction has taken it. */
void shelf_prepare(const char *shelf);

/* Least recently used first. */
size_t shelf_list(const char *shelf, struct shelf_entry **entries);
void shelf_free_list(struct shelf_entry *entries, size_t count);
/* Shows the inode of each entry. */
void shelf_each_inode(const char *shelf, void (*visit)(void *context, uint64_t inode),
                      void *context);
/* As room_caches wants them. Eviction returns what it freed. */
void shelf_survey(const char *shelf, struct buffer *lines);
struct amount shelf_evict(const char *shelf, struct idle_group share);
void shelf_evict_used_since(const char *shelf, uint64_t time);

/* The cache of `sstage run`, in a scratch root that others may share. */
char *shelf_private_path(const char *root);
int shelf_make_private(const char *shelf, struct error *error);
/* Our cache that goes with a job's directory. */
char *shelf_of_job(const char *directory, bool has_plugin);
/* Adds the paths that may be directories of the jobs that go with a cache, whoever owns them. */
void shelf_list_jobs(const char *shelf, struct strings *directories);
