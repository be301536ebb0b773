/* A job as it was given to `sstage submit`, and handing it to sbatch. */
#pragma once

#include "common/settings.h"
#include "plan/plan.h"
#include "slurm/sbatch_call.h"

struct submission {
    struct sbatch_call call;
    /* False if it has no stage option, or if sbatch is going to refuse its script. Then only
     * submission_run() is left to do. */
    bool is_staged;
    bool is_malformed; /* it has stage options, and such a script */
    bool has_plugin;
    struct plan plan;         /* checked */
    struct settings settings; /* the site's, and those given as --KEY=VALUE */
    char *work_dir;
};

/* `words` are the command's arguments. Prints warnings, unless the plugin is going to. Free
 * `submission` either way. */
int submission_read(char **words, struct submission *submission, struct error *error);
/* An option of sbatch, as sbatch_call_value() gives it. */
const char *submission_value(const struct submission *submission, const char *name);
/*
 * Runs sbatch, with `more` after the user's options, and without those named in `dropped` (long
 * names, ending in NULL) on the command line, in #SBATCH lines and in variables. `output` gets its
 * standard output. Any of the three may be NULL. Returns sbatch's exit status.
 */
int submission_run(const struct submission *submission, const struct strings *more,
                   const char *const *dropped, struct buffer *output);
void submission_free(struct submission *submission);
