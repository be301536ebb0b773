/* One route's worth of files for the engine to move, and how its caller takes part. */
#pragma once

#include "common/space/space_manager.h"
#include "plan/route.h"
#include "stores/store.h"

#include <sys/stat.h>

enum entry_kind {
    ENTRY_FILE,
    ENTRY_LINK,
    ENTRY_DIRECTORY, /* only one that is empty */
};

/* An entry as an earlier listing found it. */
struct saved_entry {
    char *name;
    char *link_text;
    const char *content; /* a path to the file's bytes, if not its own */
    struct stat status;
    enum entry_kind kind;
    bool is_protected; /* nothing writes to what `content` names, though that may be replaced */
    unsigned marks;    /* the caller's */
};

/* A source on a file system as it was. What has happened to it since is not looked at. */
struct saved_listing {
    struct saved_entry *entries;
    size_t count;
    struct saved_entry *directories; /* ENTRY_LINK: one that goes in place of a link */
    size_t directory_count;
    struct error *absence; /* set if the source did not exist */
};

struct entry {
    enum entry_kind kind; /* of what is written: a link may go as a file */
    char *name;           /* below the route's source; "" if that is the file itself */
    char *source;         /* path or key */
    char *target;         /* key, or path with the links in the route's target resolved */
    uint64_t size;
    char *version;
    int64_t uploaded; /* as in `struct object`, when `version` was learned */
    char *link_text;  /* of ENTRY_LINK: what the new link holds */
    bool is_archive;  /* to be extracted, or a tree to be packed */
    bool from_cache;
    bool in_parts;        /* an object whose checksum is made of several */
    bool in_one_stream;   /* an object that cannot be read in ranges, or should not */
    bool size_is_unknown; /* until it has all arrived */
    /* Of the file or link that is read from a file system; once it is in scratch, of the copy. */
    struct stat status;
    const struct saved_entry *saved; /* set if it comes from a saved listing */
    uint64_t written;                /* entry_hash_written() of its copy on a file system */
};

/* The path at which the bytes of an entry on a file system are read. */
const char *entry_content(const struct entry *entry);
/* "SIZE-MODIFIED-CHANGED" */
char *entry_file_version(const struct stat *status);
/* A hash of what a file keeps when it is renamed: its inode, size and modification time. */
uint64_t entry_hash_written(const struct stat *status);
/* The change time, or 0 for what may be a cached file: other jobs' links to that change it. */
struct timespec entry_change_time(const struct stat *status);

enum admission {
    ADMIT_FAIL = -1,
    ADMIT_SKIP,
    ADMIT_SYNC, /* an earlier try landed it, but may not have synced its directory */
    ADMIT_MOVE,
    ADMIT_REPLACE, /* the target is our own earlier copy, which no-clobber does not protect */
    ADMIT_SHARED,  /* others may write the same name, so `check_target` has the last word */
};

/* The extended attribute that holds the attempt id of a file that was admitted as shared. */
#define ATTEMPT_ID_ATTRIBUTE "user.sstage.attempt_id"

struct transfer;

/* All are optional, and are called from many threads at once. */
struct transfer_hooks {
    enum admission (*admit)(struct transfer *transfer, const struct entry *entry,
                            struct error *error);
    void (*landed)(struct transfer *transfer, const struct entry *entry);
    /* Notes on a large file's progress, with which another process can resume it. */
    void (*remember)(struct transfer *transfer, const struct entry *entry, const char *name,
                     const char *value);
    char *(*recall)(struct transfer *transfer, const struct entry *entry, const char *name);
    /* For ADMIT_SHARED. Returns 1 if what is at the target may be replaced, 0 if nothing is there.
     */
    int (*check_target)(struct transfer *transfer, const struct entry *entry, struct error *error);
    /* Whether a file that replaces another takes its mode, as after a write in place. */
    bool (*keeps_mode)(struct transfer *transfer, const struct entry *entry);
    /* For a file to be packed: what its fingerprint must include besides its status. */
    uint64_t (*hash_content)(struct transfer *transfer, const char *path,
                             const struct stat *status);
    /* For a file that has become longer while it was read: whether its first part may land. */
    bool (*accepts_start)(struct transfer *transfer, const struct entry *entry);
    /* An entry that was admitted is about to move, and may have changed since. */
    void (*looked_again)(struct transfer *transfer, const struct entry *entry);
    /* How many of the entry's bytes the file at its target has, if the rest may be appended. */
    uint64_t (*appends_from)(struct transfer *transfer, const struct entry *entry);
    /* A directory is about to be read. `status` is NULL to say that it stands for a link. */
    void (*entered)(struct transfer *transfer, const char *name, const struct stat *status);
};

enum lookup {
    LOOKUP_MISS,
    LOOKUP_HIT,
    LOOKUP_BUSY,      /* another process is fetching it */
    LOOKUP_ELSEWHERE, /* the cache is on another mount */
};

/* An archive's entries in the cache. Starts zeroed. */
struct cached_tree {
    char *path;
    uint64_t files; /* and links */
    uint64_t bytes;
    bool has_entries;
    bool has_link_above; /* a relative one, that leads out of the tree */
    bool was_found;      /* and not unpacked by us */

    /* The rest is the cache's own. */
    char *record;
    int fd;
    bool is_published;
};

struct space_hooks;

/* `entry` is the archive. */
struct tree_hooks {
    /* `lock` is ours to close. */
    enum lookup (*look_up)(struct space_hooks *hooks, const struct entry *entry,
                           struct cached_tree *tree, int *lock);
    /* Makes an empty tree, to be filled and then added. */
    int (*create)(struct space_hooks *hooks, const struct entry *entry, struct cached_tree *tree,
                  struct error *error);
    int (*add)(struct space_hooks *hooks, const struct entry *entry, struct cached_tree *tree,
               struct error *error);
    /* Comes last, whatever has happened. */
    void (*end)(struct space_hooks *hooks, struct cached_tree *tree, bool has_landed);
};

/* Reserves space, and caches files, for a target in scratch. Called from many threads at once. */
struct space_hooks {
    /* May round `amount` up. All of it is released once it is on the disk, or not needed. */
    int (*reserve)(struct space_hooks *hooks, struct disk_usage *amount, struct error *error);
    /* Fails, and so fails the transfer, if the reservation has been lost meanwhile. */
    int (*release)(struct space_hooks *hooks, struct disk_usage amount, struct error *error);
    /* The rest is NULL without a cache. A hit has been linked to `path`. `lock` is ours to close.
     */
    enum lookup (*look_up)(struct space_hooks *hooks, struct entry *entry, const char *path,
                           int *lock);
    void (*add_to_cache)(struct space_hooks *hooks, const struct entry *entry, int fd,
                         const char *path);
    void (*landed)(struct space_hooks *hooks, const struct entry *entry);
    const struct tree_hooks *trees;
};

enum transfer_mode {
    TRANSFER_MOVE,
    TRANSFER_LIST,  /* show each entry to `admit`, and write nothing */
    TRANSFER_CHECK, /* only make sure that the target can be written */
    TRANSFER_NOTHING,
    TRANSFER_EACH, /* see engine_for_each() */
};

/* Each has workers of its own, so that none waits behind another's large files. */
enum lane {
    LANE_USUAL,
    LANE_SCRATCH, /* for a listing of scratch that a script may be waiting for */
    LANE_AHEAD,   /* large files stop short of landing, where nobody sees them; see parts.h */
};

/* Work on the thing with this index. Called from many threads at once. */
typedef int indexed_work(void *context, size_t index, struct error *error);

struct tally {
    _Atomic uint64_t files_found;
    _Atomic uint64_t bytes_found;
    _Atomic uint64_t files;
    _Atomic uint64_t bytes;
    _Atomic uint64_t bytes_in_flight; /* of large files that have not landed */
    _Atomic uint64_t cache_hits;
    _Atomic uint64_t cache_bytes;
    _Atomic uint64_t peer_bytes;    /* that came from other nodes */
    _Atomic uint64_t resumed_bytes; /* in parts that an earlier process had moved */
    _Atomic uint64_t removed;       /* files, at the target */
};

/* See manifest.h. */
struct manifest {
    const char *records;
    size_t length;
};

/* A name for one attempt at writing. It starts with the time, so that later ones sort after it. */
void attempt_id_make(char attempt_id[ATTEMPT_ID_SIZE]);

struct transfer {
    const struct route *route;
    enum transfer_mode mode;
    const struct transfer_hooks *hooks;
    void *context;
    /*
     * Set if the target lies in this directory, which nobody looks at yet. Files are then written
     * in place, writable and unsynced; replacing one is an error; no link below it is followed.
     */
    const char *scratch;
    bool has_target_alone; /* no other rule reads or writes at, above or below it */
    /* If set, takes the bytes of a single file, and the route's target is not touched. */
    const struct receiver *receiver;
    const char *attempt_id; /* marks what this attempt uploads */
    uint64_t temporary_key; /* names its temporary files; if 0, `attempt_id` does */
    bool tolerate_growth;   /* a file that grows is copied up to the size first seen */
    /*
     * The user may run this again at any time. So parts also stay after a passing failure, and as
     * anything may happen to the files meanwhile, each is checked before it is taken over.
     */
    bool may_be_rerun;
    bool is_rerun;

    enum lane lane;
    const struct saved_listing *saved; /* if set, exactly these entries move, as they were */
    const struct manifest *manifest; /* if set, exactly these entries move, or the transfer fails */
    bool manifest_is_old;            /* then an entry that is not cached is fetched as it is now */
    struct space_hooks *space_hooks; /* may be NULL */
    struct peer_hooks *peer_hooks;   /* may be set with a manifest */
    indexed_work *work;              /* these two are for TRANSFER_EACH */
    size_t work_count;

    struct tally tally;
    double seconds;
    bool absent; /* the source does not exist; `error` says so */
    bool failed;
    struct error error;
};
