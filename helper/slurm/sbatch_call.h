/* What sbatch makes of a command line: its script, and the value of each option. */
#pragma once

#include "common/slurm/directives.h"
#include "slurm/sbatch_words.h"

struct sbatch_call {
    struct sbatch_words line;
    const char *path;     /* of the script, as typed; NULL for standard input and --wrap */
    struct buffer script; /* its `data` is NULL if it was not read */
    bool is_wrap;
    bool is_consumed; /* the script came from a stream, so nobody can read it again */
    struct directives directives;
    struct sbatch_words in_script; /* the options among those */
    struct sbatch_words foreign;   /* what #PBS or #BSUB lines stand for, as far as we ask */
};

/*
 * `words` are sbatch's arguments. A script that is no regular file is read only if `may_consume`.
 * Fails if the script cannot be read; the command line is known even then. Free `call` either way.
 */
int sbatch_call_read(struct sbatch_call *call, char *const *words, bool may_consume,
                     struct error *error);
/*
 * An option's value by its full long name: from the command line, else its variable, else the
 * script. "" for a flag that is set, and NULL if it is not given. "job-name" has its default.
 */
const char *sbatch_call_value(const struct sbatch_call *call, const char *name);
/* The job's name if no option gives one. */
const char *sbatch_call_default_name(const struct sbatch_call *call);
char *sbatch_call_work_dir(const struct sbatch_call *call);
/* Adds each as --stage-NAME[=VALUE], in order; if `misspelt_too`, also names that are not ours. */
void sbatch_call_stage_options(const struct sbatch_call *call, bool misspelt_too,
                               struct strings *options);
/* Whether sbatch is sure to submit no script, whatever the options say. */
bool sbatch_call_is_malformed(const struct sbatch_call *call);
void sbatch_call_free(struct sbatch_call *call);
