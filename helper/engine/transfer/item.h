/* One entry on its way: from being found to having landed, failed or been skipped. */
#pragma once

#include "engine/transfer/active.h"
#include "engine/transfer/peer_hooks.h"
#include "engine/transfer/range_reader.h"

struct item {
    struct task task;
    struct entry entry;
    struct active_transfer *active;
    char *temporary;          /* where it is written before it gets its name */
    unsigned restarts;        /* after the source changed or arrived damaged */
    uint64_t failed_read;     /* a hash of the last read that failed its checksum */
    bool has_outdated_digest; /* in its metadata */
    bool admitted;
    bool replaces_own;
    bool may_find_file; /* at its target, since we did not make that directory */
    bool is_shared;     /* see ADMIT_SHARED */
    bool is_large;
    bool has_default_acl; /* in the directory where it lands */
    bool is_from_archive; /* of an archive that is being extracted */
    bool is_remembered;   /* from an old listing, and not looked at since */
    bool is_unseen;       /* only files= names it, so its size comes with the first reply */
    bool has_inode;
    mode_t object_mode; /* as in `struct object` */
    int cache_lock;
    _Atomic uint64_t unfilled; /* of the bytes reserved for it */
    uint64_t reserved;
    bool is_pinned;  /* to `entry.version` */
    uint64_t sample; /* as in its manifest */
    struct item *next_in_batch;

    struct peer_hooks *peers; /* set if other nodes need the entry too */
    size_t shared_file;       /* its number among such entries */
    /* Its bytes, until it is queued. On a file system, `entry.status` then is the peer's too. */
    const struct peer_copy *peer_copy;
};

struct item *item_new(struct active_transfer *active, const char *name);
struct item *item_new_directory(struct active_transfer *active, const char *name);
void item_submit(struct item *item);
/* Has the item run again, at the priority of large files. */
void item_submit_as_large(struct item *item);
/* Asks the transfer's caller, once the entry's size is known. */
enum admission item_admit(struct item *item, struct error *error);

bool item_may_replace(const struct item *item);
/* As the hook `check_target`. */
int item_check_target(const struct item *item, struct error *error);

/*
 * Takes the size and version of what the store has. Fails if the item is pinned to another, and
 * with ERROR_ABSENT if the source should first be tried as a prefix.
 */
int item_learn_version(struct item *item, const struct object *object, struct error *error);
/* Fails unless this is the digest that the rule names, if any. */
int item_check_sha256(const struct item *item, const struct checksum *digest, struct error *error);

/* Whether its bytes are due from another node in pieces, and not from the source. */
bool item_comes_in_pieces(const struct item *item);

/* Opens a source on a file system. */
int item_open_source(const struct item *item, struct error *error);
/* For the item's source: the open file `fd` or, if that is -1, the object at `entry.version`. */
struct range_reader item_range_reader(const struct item *item, int fd);
/* Fails with ERROR_CHANGED unless the open source is still as `entry.status` describes it. */
int item_check_source(const struct item *item, int fd, struct error *error);
/* Between the parts of a file. It leaves to item_check_source() whether growth is acceptable. */
int item_check_source_so_far(const struct item *item, int fd, struct error *error);

/* Gives up what is left of the reservation, and the right to fetch the entry. */
void item_release(struct item *item);
/* Removes the temporary file that has been written for the item, if any. */
void item_discard(struct item *item);

/* Each of these ends the item. */
void item_landed(struct item *item);
void item_failed(struct item *item, const struct error *error);
void item_free(struct item *item);
