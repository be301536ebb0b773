#include "slurm/step.h"

#include "common/message.h"
#include "common/slurm/slurm_command.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void step_add_srun(struct strings *argv, const char *name, const struct strings *nodes)
{
    AUTO_FREE char *list = strings_join(nodes, ",");
    strings_take(argv, slurm_command_path("srun"));
    strings_take(argv, text_format("--job-name=%s", name));
    strings_split(argv,
                  "--overlap --mem=0 --gres=none --mpi=none --cpu-bind=none --ntasks-per-node=1 "
                  "--export=ALL --chdir=/",
                  " ");
    strings_take(argv, text_format("--nodes=%zu", nodes->count));
    strings_take(argv, text_format("--ntasks=%zu", nodes->count));
    strings_take(argv, text_format("--nodelist=%s", list));
}

int step_run_as_job(const struct strings *arguments)
{
    AUTO_STRINGS struct strings argv = {0};
    strings_take(&argv, slurm_command_path("srun"));
    strings_split(&argv, "--export=ALL --mpi=none", " ");
    strings_append(&argv, arguments);
    unsetenv("SLURM_JOB_ID");
    unsetenv("SLURM_JOBID");
    pid_t child;
    int status = 0;
    int cause = posix_spawn(&child, argv.items[0], NULL, NULL, argv.items, environ);
    if (cause)
        message("cannot run %s: %s", argv.items[0], strerror(cause));
    return cause || waitpid(child, &status, 0) < 0 || !WIFEXITED(status) ? -1 : WEXITSTATUS(status);
}

bool step_is_shaped_by(const char *variable)
{
    static const char *const FIND_CLUSTER[] = {
        "SLURM_CONF=", "SLURM_CONF_SERVER=", "SLURM_SACK_SOCKET="};
    for (size_t i = 0; i < COUNT_OF(FIND_CLUSTER); i++)
        if (text_starts(variable, FIND_CLUSTER[i]))
            return false;
    return text_starts(variable, "SLURM_") || text_starts(variable, "SRUN_") ||
           text_starts(variable, "_SLURM_") || text_starts(variable, "SLURMD_");
}
