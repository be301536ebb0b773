#include "unplanned.h"

#include "common/plugin_protocol.h"
#include "common/slurm/directives.h"

#include <string.h>

#define PREFIX "--stage-"

/* sbatch also takes the start of an option's name. Other names may be another plugin's. */
static bool is_stage_option(const char *name)
{
#define NAME(name, placeholder, help) "--" name,
    static const char *const NAMES[] = {STAGE_OPTIONS(NAME)};
    for (size_t i = 0; text_starts(name, PREFIX) && i < COUNT_OF(NAMES); i++)
        if (text_starts(NAMES[i], name))
            return true;
    return false;
}

int unplanned_check(spank_t spank, struct error *error)
{
    int count = 0;
    char **argv = NULL;
    AUTO_STRINGS struct strings words = {0};
    struct error ignored;
    if (spank_get_item(spank, S_JOB_ARGV, &count, &argv) == ESPANK_SUCCESS && count > 0)
        directives_read(argv[0], &words, &ignored);
    for (size_t i = 0; i < words.count; i++) {
        AUTO_FREE char *name = text_slice(words.items[i], strcspn(words.items[i], "="));
        if (is_stage_option(name))
            return error_set(error,
                             "the script has #SBATCH %s, but the job did not come from sbatch, and "
                             "slurmrestd ignores such lines; submit it with sbatch, or move the "
                             "options to: sstage run OPTIONS -- COMMAND",
                             name);
    }
    return 0;
}
