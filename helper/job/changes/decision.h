/*
 * Just before a rule is sent: compares this node's changes with what the destination holds now,
 * and decides for each file. Nothing is written.
 */
#pragma once

#include "job/changes/changes.h"
#include "job/state/job.h"

#define DECISION_NAMES_SHOWN 5

struct named_files {
    uint64_t count;
    struct strings names; /* the first few */
};

struct decision {
    struct named_files undecided; /* removed, and the user must say what that means */
    struct named_files left;      /* removed, and staying at the destination */
    struct named_files torn;      /* may be half written */
    bool are_in_the_way;          /* some of the undecided, so they cannot be left */
    uint64_t removals;
    uint64_t early_removals;
};

/* Sets the action of each of the rule's changes. Fails on a conflict. */
int decision_make(const struct round *round, size_t rule, struct decision *decision,
                  struct error *error);
/* Fails if a file that the rule would write was written by someone else since this attempt began.
 */
int decision_check_overwrites(const struct round *round, size_t rule, struct error *error);

/* As the hook `check_target`, for a destination that the tasks of an array share. */
int decision_check_shared(struct job *job, const struct route *route, const struct entry *entry,
                          const struct baseline *baseline, struct error *error);

/* Whether programs rewrite the file just by being run, so that any version of it will do. */
bool decision_is_cache_file(const char *path);

void named_files_add(struct named_files *files, const char *name);
/* "a, b, ..." */
char *named_files_list(const struct named_files *files);
void decision_free(struct decision *decision);
