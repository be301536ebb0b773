/*
 * Moves a large file as parts, side by side, and lets another process resume it. Sending ahead
 * moves all the parts and stops there, so that a later transfer resumes with the last step.
 */
#pragma once

#include "engine/transfer/item.h"

/* The name of the note that says under which name a file was begun. */
#define PARTS_SESSION "session"
/* For a smaller file, the last step takes about as long as all of it. */
#define SMALLEST_AHEAD MIB

struct parts;

struct part {
    struct task task;
    struct parts *parts;
    size_t index;
    uint64_t offset;
    uint64_t length;
    uint64_t arrived; /* how many of its first bytes a peer has sent, which `move` must keep */
};

struct parts_method {
    /* Sets the part's receipt if the work can be resumed from it. */
    int (*move)(struct parts *parts, const struct part *part, struct error *error);
    /*
     * After the last part; `failure` is NULL if all went well. With `resumable`, the unfinished
     * work should stay. Ends the item and frees whatever holds `parts`.
     */
    void (*end)(struct parts *parts, const struct error *failure, bool resumable);
    /* For a target in scratch: writes bytes that a peer has sent. */
    int (*take)(struct parts *parts, uint64_t offset, const char *bytes, size_t length,
                struct error *error);
    /* With `may_be_rerun`: whether a part that has a receipt still needs no moving. */
    bool (*take_over)(struct parts *parts, const struct part *part);
};

struct parts {
    struct item *item;
    const struct parts_method *method;
    uint64_t part_size;
    size_t count;
    char **receipts;

    const char *session;
    struct part *tasks;
    atomic_size_t remaining;
    _Atomic uint64_t moved;
    _Atomic uint64_t resumed;
    atomic_bool failed;
    struct error error;
};

/* Enough parts to keep the connections busy, and never more than any store accepts. */
uint64_t parts_choose_size(uint64_t file_size);
void parts_init(struct parts *parts, struct item *item, const struct parts_method *method,
                uint64_t part_size);
/* The name under which an earlier process began this file, or NULL. */
char *parts_recall_session(const struct item *item);
/* "" forgets it. */
void parts_remember_session(const struct item *item, const char *session);
/* `session` names this try, for later ones; NULL if there is no resuming it. */
void parts_start(struct parts *parts, const char *session);
/* Whether a rerun could resume the file, as its session has been noted. */
bool parts_are_noted(const struct item *item);
/* Whether the unfinished work should stay after this failure. */
bool parts_stay(const struct parts *parts, const struct error *failure);
/* Notes the checksum of a part that has moved, if the transfer may be rerun. */
void parts_remember_checksum(const struct parts *parts, const struct part *part,
                             const struct checksum *checksum);
/* Whether the part's bytes in `fd` have the noted checksum. -1 if there is none. */
int parts_match_checksum(const struct parts *parts, const struct part *part, int fd,
                         enum checksum_algorithm algorithm);
void parts_free(struct parts *parts);
