/*
 * What this node would change at the destinations of the rules that are due: each output compared
 * with its baseline, and each baseline whose file the script has removed.
 */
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

struct rule_changes {
    char *target; /* with its links resolved */
    char *place;  /* the same as a URL after its endpoint, for comparing rules */
    /* False if no baseline and no other rule is at its target, so that all of it is simply sent. */
    bool is_listed;
    bool is_absent;
    bool is_empty; /* a directory with no file in it */
    bool is_decided;
    struct error *failure; /* of the listing */
    char *file_target;     /* set if the source is a single file */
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
    bool lists_all; /* every file's destination is going to be looked at */
};

/* Fills in `job->changes`, unless they are this round's already. */
int changes_find(const struct round *round, struct error *error);
/* Fills in only the rules' targets, and loads the baselines at them. */
int changes_load_baselines(struct job *job, struct error *error);
void changes_free(struct changes *changes);

struct change *changes_look_up(const struct rule_changes *rule, uint64_t key);
char *change_source(const struct job *job, size_t rule, const struct change *change);
char *change_target(const struct job *job, size_t rule, const struct change *change);

/* As the hook `hash_content`. */
uint64_t changes_hash_content(struct job *job, const char *path);
