/* Which of the files below a rule's root it moves: its glob, files=, include= and exclude=. */
#pragma once

#include "plan/file_list.h"
#include "plan/glob.h"

/* With a uid, the directory in a working directory to which that user's kept outputs move. */
#define SELECTION_KEPT_PREFIX "sstage-kept."
#define SELECTION_RUN_PREFIX "sstage."
/* Likewise, the directory that holds the user's spools for `sstage submit --via`. */
#define SELECTION_SPOOL_PREFIX "sstage-spool."

struct selection {
    char *name_prefix;      /* every selected name starts with this; narrows a listing */
    bool must_be_directory; /* the root cannot be a single file */
    bool spares_kept;       /* kept outputs that have moved are left out */
    struct strings spared;  /* so are these names, at which something is mounted */
    struct glob match;
    struct glob include;
    struct glob exclude;
    struct file_list *list; /* NULL without files= */
};

/* Splits `pattern` into its last literal directory, `root`, and the rest. */
int selection_init(struct selection *selection, const char *pattern, const struct strings *includes,
                   const struct strings *excludes, char **root, struct error *error);
bool selection_is_glob(const struct selection *selection);
/* Whether it picks files out, as opposed to taking all that is not excluded. */
bool selection_picks(const struct selection *selection);
/* `name` is relative to the root. */
bool selection_wants(const struct selection *selection, const char *name, bool is_directory);
/* Whether anything below `directory` could be wanted. */
bool selection_enters(const struct selection *selection, const char *directory);
size_t selection_weight(const struct selection *selection);
void selection_free(struct selection *selection);
