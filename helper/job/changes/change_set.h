/* The changes that a round of stage-out has found, for each rule and each file. */
#pragma once

#include "common/u64_map.h"
#include "engine/transfer/transfer.h"
#include "job/changes/duplicates.h"

enum action {
    ACTION_SEND,
    ACTION_SEND_OVER_OTHER, /* somebody has replaced what was delivered */
    ACTION_SKIP,
    ACTION_CONFIRM, /* it was delivered earlier, and is still there */
    ACTION_SET_MODE,
    ACTION_SET_MODE_AND_TIME,
    ACTION_REMOVE,
    ACTION_REMOVE_FIRST, /* it is in the way of an output */
};

struct change {
    char *name; /* below the rule's source and its target */
    char *link_text;
    const struct saved_entry *saved; /* if it is from a snapshot */
    uint64_t key;
    uint64_t size;
    uint64_t modified;
    uint8_t kind;    /* enum entry_kind */
    uint8_t rank;    /* enum candidate_rank */
    uint8_t removal; /* enum removal */
    uint8_t action;
    bool is_archive;
    bool is_unchanged; /* in content, since its baseline */
    bool is_touched;   /* in mode or time */
    bool yields;       /* to another node's or another rule's file */
};

struct snapshot_rule;

struct rule_changes {
    char *target; /* with its links resolved */
    char *place;  /* the same as a URL after its endpoint, for comparing rules */
    /* False if no baseline and no other rule is at its target, so that all of it is simply sent. */
    bool is_listed;
    bool is_absent;
    bool is_empty; /* a directory with no file in it */
    bool is_tree;
    bool is_decided;
    const struct snapshot_rule *taken; /* if it is from a snapshot */
    struct error *failure;             /* of the listing */
    char *file_target;                 /* set if the source is a single file */
    struct change *files;
    size_t count;
    struct u64_map numbers;
};

struct changes {
    uint64_t round; /* of stage-out, for which these hold */
    struct rule_changes *rules;
    size_t rule_count;
};

struct job;

/* One push, or one pass over the rules after the script. */
struct round {
    struct job *job;
    uint64_t number;
    const bool *due; /* for each rule; a later one that is due may hold back an earlier's files */
    bool script_runs;
    bool lists_all;     /* every file's destination is going to be looked at */
    uint64_t snapshot;  /* from which its files come, or 0 */
    bool is_periodic;   /* then every later rule holds its files back, even if it is not due */
    bool is_background; /* nobody waits for it */
};
