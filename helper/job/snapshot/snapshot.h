/* This node's outputs as they were at one moment, for a push that runs beside the script. */
#pragma once

#include "fs/digest.h"
#include "job/snapshot/change_watch.h"
#include "job/snapshot/held_files.h"

/* The marks of a saved entry. */
enum {
    SAVED_UNCHANGED = 1,  /* since it was staged in or delivered, so its bytes are not held */
    SAVED_UNRELIABLE = 2, /* the file in scratch can change and keep its fingerprint */
    SAVED_LOG = 4,        /* it is still growing */
    SAVED_UNFINISHED = 8, /* it is being written, and is not sent */
    SAVED_START = 16,     /* it grew as it was copied, so it must not replace a whole file */
};

struct snapshot_rule {
    struct saved_listing listing;
    struct held_file **held;
    size_t held_count;
    struct u64_map types;         /* see snapshot_type_of() */
    uint64_t names;               /* a hash of them all */
    atomic_bool has_missed_files; /* that went while it was taken */
    bool must_be_taken_again;     /* even if no change shows */
};

struct snapshot {
    uint64_t number;
    struct snapshot_rule **rules; /* NULL where none was taken */
    size_t rule_count;
};

struct snapshots {
    pthread_mutex_t lock;
    struct snapshot **all;
    size_t count;
    struct held_files files;
    struct change_watch watch;   /* of the rules that are pushed periodically */
    struct u64_map pushed_names; /* one more than a rule -> its `names` at the destination */
    struct u64_map open_files;   /* see background/open_file.c */
};

void snapshots_init(struct snapshots *snapshots, struct job *job);
/* Empties the rule's part of that snapshot, and makes either if need be. */
struct snapshot_rule *snapshots_begin(struct snapshots *snapshots, uint64_t number, size_t rule);
/* NULL if that rule was not taken. */
struct snapshot_rule *snapshots_find(struct snapshots *snapshots, uint64_t number, size_t rule);
/* Whether that snapshot has a change to send, under a name that `later` lacks. */
bool snapshots_lose_files(struct snapshots *snapshots, uint64_t number, size_t rule,
                          const struct snapshot_rule *later);
/*
 * Counts in `votes`, under snapshot_version(), the other snapshots of the rule that have each
 * entry. Returns how many such snapshots there are.
 */
size_t snapshots_count_versions(struct snapshots *snapshots, uint64_t besides, size_t rule,
                                struct u64_map *votes);
void snapshots_drop(struct snapshots *snapshots, uint64_t number);
void snapshots_free(struct snapshots *snapshots);

uint64_t snapshot_version(const char *name, const struct stat *status);
/* S_IFREG, S_IFLNK or S_IFDIR for a name below the rule's source, or 0 if it had none such. */
mode_t snapshot_type_of(const struct snapshot_rule *taken, const char *name);
void snapshot_note_type(struct snapshot_rule *taken, const char *name, mode_t type);

/* 0 for an entry that comes from no snapshot. */
unsigned snapshot_marks(const struct entry *entry);
/* Of the entry's first `length` bytes, or of a link's text. 0 if it cannot be told. */
uint64_t snapshot_digest(const struct entry *entry, uint64_t length);
/* As digest_parts(), of a file or of the bytes that are held for it. */
struct digests snapshot_digest_parts(const struct entry *entry, uint64_t from, uint64_t middle,
                                     uint64_t to);
