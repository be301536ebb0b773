/* Gets a job's kept outputs to their user, with this process's credentials. */
#pragma once

#include "common/error.h"
#include "common/text.h"
#include "plan/rule.h"

/* Adds our own directories in `root` that belong to the job `id`, or to a task of that array. */
void recovery_find(const char *root, const char *id, struct strings *directories);
/* Adds the directory and, if it has left its node, those of the same job's other nodes. */
void recovery_find_beside(const char *directory, struct strings *directories);

/* Of several outcomes, the later in this list stands for all. */
enum recovery {
    RECOVERY_NOTHING_KEPT,
    RECOVERY_EVICTED,     /* nothing is kept, as its space was needed */
    RECOVERY_FOLLOWS,     /* the job's leader sees to this directory */
    RECOVERY_NOTHING_DUE, /* the script failed, or still runs */
    RECOVERY_DONE,
    RECOVERY_FAILED,
};

struct recovery_options {
    const char *to;         /* NULL: finish the stage-out */
    enum deletion deletion; /* the answer to a question about removed files */
};

/*
 * Finishes each directory's stage-out, or copies what it keeps to `to`: into a directory for each
 * attempt if there are several, here or elsewhere. Tells the user what went wrong.
 */
enum recovery recovery_run(const struct strings *directories,
                           const struct recovery_options *options, bool several);
