#include "slurm/sbatch_run.h"

#include "common/io.h"
#include "common/message.h"
#include "common/slurm/slurm_command.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_BY_SIGNAL 128

/* Returns only on failure. The script is a file in memory, so that nothing is left to remove. */
static void become_sbatch(const struct sbatch_run *run, int output)
{
    /* With --wait it would outlive us by the length of the job. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    int script = run->script ? memfd_create("script", 0) : -1;
    if ((output >= 0 && dup2(output, STDOUT_FILENO) < 0) ||
        (run->script && (io_write_at(script, run->script->data, run->script->length, 0) < 0 ||
                         (run->operands.count == 0 && dup2(script, STDIN_FILENO) < 0))))
        return;
    for (size_t i = 0; i < run->variables.count; i++)
        if (strchr(run->variables.items[i], '='))
            putenv(run->variables.items[i]);
        else
            unsetenv(run->variables.items[i]);
    AUTO_STRINGS struct strings argv = {0};
    strings_add(&argv, "sbatch");
    strings_append(&argv, &run->options);
    if (run->operands.count > 0 && *run->operands.items[0] == '-')
        strings_add(&argv, "--");
    for (size_t i = 0; i < run->operands.count; i++)
        strings_take(&argv, i == 0 && run->script ? text_format("/dev/fd/%d", script)
                                                  : text_copy(run->operands.items[i]));
    AUTO_FREE char *program = slurm_command_path("sbatch");
    execv(program, argv.items);
}

static int fail(void)
{
    message("cannot run sbatch: %s", strerror(errno));
    return EXIT_FAILURE;
}

int sbatch_run(const struct sbatch_run *run, struct buffer *output)
{
    int ends[2] = {-1, -1};
    if (output && pipe2(ends, O_CLOEXEC) < 0)
        return fail();
    /* If it were ignored, the status would be lost. */
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0) {
        become_sbatch(run, ends[1]);
        _exit(fail());
    }
    io_close(&ends[1]);
    if (output && child > 0)
        io_read_all(ends[0], MIB, output);
    io_close(&ends[0]);
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return fail();
    return WIFSIGNALED(status) ? EXIT_BY_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}

void sbatch_run_free(struct sbatch_run *run)
{
    strings_free(&run->options);
    strings_free(&run->operands);
    strings_free(&run->variables);
}
