/* Tells whether the script has removed a file that it staged in or pushed, and what that means. */
#pragma once

#include "job/changes/baseline.h"

/* Journals store these numbers. */
enum removal {
    NOT_REMOVED,
    REMOVAL_TIDYING,  /* a whole input, or a file that was only pushed */
    REMOVAL_UPDATE,   /* from a tree that otherwise remains */
    REMOVAL_JOURNAL,  /* a database's, which would be replayed over the new database */
    REMOVAL_REPLACED, /* a file by a directory, or the reverse */
};

struct removal_finder {
    struct job *job;
    bool *input_remains;    /* for each rule */
    struct u64_map answers; /* whether a directory has files, by the hash of its path */
    char *work_dir;         /* with its links resolved */
};

void removal_finder_init(struct removal_finder *finder, struct job *job);
/* First, for every baseline that some rule has a file for. */
void removal_note_present(struct removal_finder *finder, const struct baseline *baseline);
/* Then, for the others. */
enum removal removal_find(struct removal_finder *finder, size_t rule,
                          const struct baseline *baseline);
void removal_finder_free(struct removal_finder *finder);

/* If the name is that of a database's journal, the length of the database's name; else 0. */
size_t removal_database_length(const char *name);
