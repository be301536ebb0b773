/*
 * What one task's spool holds: the objects that were fetched for it, and over those what its job
 * has written and removed. Each process appends to a file of records of its own, a line of JSON
 * each, since a shared file system cannot be trusted with appends from several nodes.
 */
#pragma once

#include "common/error.h"
#include "common/text.h"
#include "common/u64_map.h"
#include "plan/location.h"
#include "stores/store.h"

#include <pthread.h>

/* In a task's directory. */
#define SPOOL_RECORDS "records"
#define SPOOL_OBJECTS "objects"

struct spool_entry {
    char *key; /* see spool_index_key() */
    uint64_t size;
    int64_t modified;
    char *version;
    char *file;        /* below the submission's directory; NULL for a directory, or if removed */
    char *rule;        /* the spool name of the rule that wrote or removed it; NULL if fetched */
    char *attempt_id;  /* that wrote it */
    uint64_t sequence; /* the highest wins; 0 if fetched */
    bool is_removed;
    char *fetched_version; /* if it was fetched, whatever has happened since */
};

struct spool_index {
    char *task;       /* directory */
    char *submission; /* directory */
    pthread_mutex_t lock;
    struct spool_entry *entries;
    size_t count;

    struct u64_map numbers;
    size_t *sorted; /* NULL if it is out of date */
    struct u64_map read_up_to;
    uint64_t sequence;
    int own_fd;
    char own_name[17];
};

/* A number for a bucket on one server. */
uint64_t spool_index_place(const struct location *location, const struct store *store);
/* The place and the key. Of a URL that may be signed, only a hash. */
char *spool_index_key(uint64_t place, enum scheme scheme, const char *key);
/* The entry's key without its place. */
const char *spool_index_plain_key(const struct spool_entry *entry);
void spool_index_format(const struct spool_entry *entry, struct buffer *lines);

struct spool_index *spool_index_new(const char *task);
/* Takes in what other processes have recorded since the last call. */
int spool_index_refresh(struct spool_index *index, struct error *error);
/* Records a write or a removal durably, and frees the file that it supersedes. */
int spool_index_record(struct spool_index *index, struct spool_entry entry, struct error *error);
/* These two need the lock, unless no other thread is about. */
const struct spool_entry *spool_index_find(const struct spool_index *index, const char *key);
/* The first that is not removed, and whose key is `key` or sorts after it. */
const struct spool_entry *spool_index_first_from(struct spool_index *index, const char *key);
void spool_index_free(struct spool_index *index);
