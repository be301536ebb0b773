/*
 * sstage enter JOB_ID [WORD...]
 *     is the task of the step that `sstage exec` starts, and becomes its command. The plugin has
 *     set $STAGE_DIR, if the job has staged in on this node.
 */
#include "cli/commands.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "config/site.h"
#include "job/recovery/moved.h"
#include "job/services/script_state.h"
#include "job/state/job_file.h"
#include "slurm/step.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_directory(const char *job)
{
    struct settings settings;
    struct error ignored;
    site_load_good_settings(&settings, &ignored);
    AUTO_FREE char *jobs = path_join(settings.text[SETTING_SCRATCH], SCRATCH_JOBS);
    AUTO_STRINGS struct strings directories = {0};
    moved_find_in(jobs, job, &directories);
    settings_free(&settings);
    return directories.count > 0;
}

/* In a step, the plugin leaves alone a variable that is set. Here the script's values hold. */
static void set_variables(const char *stage_dir)
{
    AUTO_FREE char *directory = path_parent(stage_dir);
    struct script_env script_env = {0};
    job_file_read_script_env(&(struct job_identity){.directory = directory}, &script_env);
    for (size_t i = 0; i < script_env.variables.count; i++) {
        char *value = script_env.variables.items[i];
        const char *name = strsep(&value, "=");
        setenv(name, value, 1);
    }
    script_env_free(&script_env);
    setenv("PWD", stage_dir, 1);
    unsetenv(STEP_UNCOUNTED_VARIABLE);
}

/* Only while the script runs: a write at any other time could spoil an input or an output. */
static int enter(const char *job, struct error *error)
{
    AUTO_FREE char *stage_dir = text_copy(text_from_environment(STAGE_DIR_VARIABLE));
    if (!stage_dir && !has_directory(job))
        return error_set(error,
                         "job %s has no $STAGE_DIR: it has no stage option, runs without the "
                         "plugin, or has only just started",
                         job);
    if (!stage_dir || !script_state_is_running())
        return error_set(error,
                         "job %s is staging in or out, and can be entered only while its script "
                         "runs; to see how far it is: sstage report %s",
                         job, job);
    if (chdir(stage_dir) < 0)
        return error_system(error, "cannot enter %s", stage_dir);
    set_variables(stage_dir);
    return 0;
}

static const char *own_shell(void)
{
    const struct passwd *user = getpwuid(getuid());
    return FIRST_OF(text_from_environment("SHELL"), user && *user->pw_shell ? user->pw_shell : NULL,
                    "/bin/sh");
}

int command_enter(int count, char **words)
{
    struct error error;
    if (count < 1)
        return EXIT_USAGE;
    if (enter(words[0], &error) < 0)
        return command_fail(EXIT_CANNOT_ENTER, &error);
    AUTO_STRINGS struct strings argv = {0};
    for (char **word = words + 1; *word; word++)
        strings_add(&argv, *word + text_starts(*word, ENTER_WORD_MARK));
    if (argv.count == 0)
        strings_add(&argv, own_shell());
    command_become(argv.items[0], argv.items);
}
