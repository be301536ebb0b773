/*
 * The block cache. Each block is an idle entry of the user's cache, opened for each read, so
 * eviction can take it at any time. Where scratch has no room, a few blocks are held in memory.
 */
#pragma once

#include "mount/block_space.h"
#include "mount/mount.h"

#define MOST_READ_STREAMS 8
#define WIDEST_READ_AHEAD 256U /* in blocks */

enum block_state {
    BLOCK_ABSENT,
    BLOCK_QUEUED,
    BLOCK_ARRIVING,
    BLOCK_STORED,
};

/* Why a block is fetched, which decides what it may replace. */
enum purpose {
    PURPOSE_SWEEP,  /* it may be read some time */
    PURPOSE_AHEAD,  /* it is about to be read */
    PURPOSE_DEMAND, /* a request waits for it */
};

/* What a stored block is worth keeping for. */
enum standing {
    STANDING_SPENT, /* all of it has been read */
    STANDING_SPARE, /* swept, and not read yet */
    STANDING_ACTIVE,
    STANDING_COUNT,
};

struct block {
    struct block *newer;
    struct block *older;
    struct mount *mount;
    struct node *node;
    struct fingerprint *fingerprints;
    uint32_t index;
    uint32_t readable; /* bytes, from its start */
    uint32_t given;    /* to readers */
    int fd;            /* while it arrives or is in memory; else -1 */
    uint32_t stamp;    /* the cache's clock when it was last stored, read or replaced */
    enum block_state state : 2;
    enum purpose purpose : 2;
    enum standing standing : 2;
    bool is_in_memory : 1;
};

struct large_file {
    struct block **blocks;
    uint64_t asked;   /* bytes, by all readers so far */
    uint64_t fetched; /* bytes, queued ones included */
    /* Stretches that have lately been read in order. */
    struct read_stream {
        uint64_t end;
        uint64_t length;
    } streams[MOST_READ_STREAMS];
    unsigned next_stream;
    struct whole_check *check;
    uint32_t first_needed; /* the check is about to hash the blocks from here; else UINT32_MAX */
    bool has_new_bytes;    /* that no earlier job has checked */
};

struct block_set {
    struct block *newest[STANDING_COUNT];
    struct block *oldest[STANDING_COUNT];
    uint64_t bytes;
};

struct block_cache {
    struct block_space space;
    struct block_set on_disk;
    struct block_set in_memory;
    uint64_t memory_limit;
    uint64_t swept_in_vain; /* bytes that were replaced before they were read */
    uint64_t clock;         /* bytes given to readers */
    unsigned window;        /* how many blocks there is room to read ahead */
};

static inline bool node_is_large(const struct node *file)
{
    return file->size > MOUNT_BLOCK;
}

/* If not, it is a file on a file system, or an object that is checked as it arrives. */
static inline bool node_comes_in_ranges(const struct mount *mount, const struct node *file)
{
    return mount->active->store && node_is_large(file) && !file->comes_whole;
}

static inline uint32_t node_block_count(const struct node *file)
{
    return (uint32_t)howmany(file->size, MOUNT_BLOCK);
}

struct large_file *node_large(struct node *file);
struct block *block_find(struct mount *mount, struct node *file, uint32_t index);
uint32_t block_length(const struct block *block);
/* Whether block_adopt() is likely to find it. */
bool block_was_left(const struct block *block);

/* Each of these three releases the lock for a while, and takes a block that is arriving. */
/* Whether an earlier job has left it, and it passes `check`. If so, it is stored. */
bool block_adopt(struct block *block,
                 int (*check)(struct block *block, int fd, uint32_t length, struct error *error));
/* Gives it a file to be written to. False if there is no room for its purpose. */
bool block_begin(struct block *block);
void block_store(struct block *block);

/* A descriptor for the caller to close, or -1. A block that has been evicted is then absent. */
int block_open(struct block *block);
void block_note_given(struct block *block, uint32_t bytes);
/* Makes it absent, whatever it was. Returns the bytes that this frees. */
uint64_t block_drop(struct block *block);
