#include "step_directory.h"

#include "common/io.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/units.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With this prefix it is passed on whatever --export says. */
#define VARIABLE "SLURM_STAGE_STEP_DIR"
#define LARGEST_COMMAND_LINE (4 * MIB)

/* Slurm has no call that tells a plugin of --chdir. */
static char *find_option(spank_t spank)
{
    AUTO_BUFFER struct buffer line = {0};
    struct error ignored;
    int count = 0;
    char **command = NULL;
    spank_get_item(spank, S_JOB_ARGV, &count, &command);
    io_read_file("/proc/self/cmdline", LARGEST_COMMAND_LINE, &line, &ignored);
    AUTO_STRINGS struct strings words = {0};
    for (size_t at = 0; at < line.length; at += strlen(line.data + at) + 1)
        strings_add(&words, line.data + at);
    const char *found = getenv("SLURM_WORKING_DIR") ?: getenv("SLURM_REMOTE_CWD");
    for (size_t i = 1; i + (size_t)count < words.count; i++) {
        const char *word = words.items[i];
        if ((text_equal(word, "-D") || text_equal(word, "--chdir")) && i + 1 < words.count)
            found = words.items[++i];
        else if (text_starts(word, "--chdir="))
            found = word + strlen("--chdir=");
        else if (text_starts(word, "-D"))
            found = word + strlen("-D");
    }
    return text_copy(found);
}

void step_directory_tell(spank_t spank)
{
    AUTO_FREE char *here = getenv(STAGE_DIR_VARIABLE) ? getcwd(NULL, 0) : NULL;
    AUTO_FREE char *option = here ? find_option(spank) : NULL;
    AUTO_FREE char *directory = here ? path_absolute(here, FIRST_OF(option, ".")) : NULL;
    if (directory)
        setenv(VARIABLE, directory, true);
}

void step_directory_enter(spank_t spank, const char *stage_dir)
{
    char value[PATH_MAX];
    const char *wanted =
        spank_getenv(spank, VARIABLE, value, sizeof(value)) == ESPANK_SUCCESS ? value : NULL;
    AUTO_FREE char *real = wanted ? path_resolve(wanted, NULL) : NULL;
    AUTO_FREE char *real_stage_dir = wanted ? path_resolve(stage_dir, NULL) : NULL;
    AUTO_FREE char *here = getcwd(NULL, 0);
    spank_unsetenv(spank, VARIABLE);
    uint32_t task = 0;
    spank_get_item(spank, S_TASK_GLOBAL_ID, &task);
    if (wanted && text_equal(here, "/tmp") && path_below(real_stage_dir, real) &&
        chdir(real) == 0 && task == 0)
        dprintf(STDERR_FILENO, "sstage: the step runs in its mounted directory after all\n");
}
