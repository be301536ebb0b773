/* Gets a job's kept outputs to their user, with this process's credentials. */
#pragma once

#include "common/error.h"
#include "common/text.h"
#include "plan/rule.h"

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
    bool discards;          /* remove what is kept instead */
};

/*
 * Finishes each directory's stage-out, or copies what it keeps to `to`: into a directory for each
 * attempt if there are several, here or elsewhere. Tells the user what went wrong.
 */
enum recovery recovery_run(const struct strings *directories,
                           const struct recovery_options *options, bool several);
