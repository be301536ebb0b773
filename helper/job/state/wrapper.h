/*
 * The script that Slurm holds for a job of `sstage submit` where there is no plugin:
 *
 *   #!/path/to/sstage batch
 *   the comments above the user's first command, without the options that sbatch must not see
 *   sstage-job-1 {"settings":["KEY=VALUE",...]}
 *   #THE PACKED PLAN
 *   the user's script, unchanged
 *
 * The third is no comment, and so ends the directives. It is a stored format: a queued job may be
 * run by a later release.
 */
#pragma once

#include "common/settings.h"
#include "plan/plan.h"
#include "slurm/sbatch_call.h"

struct wrapped {
    struct buffer file;
    const char *script; /* the user's, within it */
};

/* `dropped` names the options to leave out. Of `settings`, it takes those that the user gave. */
int wrapper_write(const struct sbatch_call *call, const struct strings *dropped,
                  const struct plan *plan, const struct settings *settings, struct buffer *wrapper,
                  struct error *error);
/* No wrapper, but the script itself without those options, and with its default name. */
void wrapper_write_plain(const struct sbatch_call *call, const struct strings *dropped,
                         struct buffer *script);

/* Fills in the plan, and applies the user's settings. Free `wrapped` either way. */
int wrapper_read(const char *path, struct wrapped *wrapped, struct plan *plan,
                 struct settings *settings, struct error *error);
/* Puts the user's script in the job's directory. */
int wrapper_save_script(const struct wrapped *wrapped, const char *directory, struct error *error);
/* Adds the words that run it from there. */
void wrapper_command(const struct wrapped *wrapped, const char *directory, char *const *arguments,
                     struct strings *command);
void wrapper_free(struct wrapped *wrapped);
