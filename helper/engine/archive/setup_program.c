#include "engine/archive/setup_program.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/path.h"
#include "common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_SECONDS 0.2
#define EXEC_FAILED 127

/* An environment's scripts look for its interpreter in $PATH. */
static void describe_environment(const char *program, struct strings *environment)
{
    AUTO_FREE char *directory = path_parent(program);
    strings_take(environment,
                 text_format("PATH=%s:%s", directory,
                             FIRST_OF(text_from_environment("PATH"), "/usr/bin:/bin")));
    for (char **variable = environ; *variable; variable++)
        if (!text_starts(*variable, "PATH="))
            strings_add(environment, *variable);
}

/* What it prints goes to the job's log. */
static _Noreturn void become(char *program, const char *tree, char **environment)
{
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    io_close_from(STDERR_FILENO + 1);
    process_reset_signals();
    if (chdir(tree) == 0)
        execve(program, (char *[]){program, NULL}, environment);
    _exit(EXEC_FAILED);
}

static int run(char *program, const char *tree, const atomic_bool *cancelled, struct error *error)
{
    AUTO_STRINGS struct strings environment = {0};
    describe_environment(program, &environment);
    if (access(program, X_OK) < 0)
        return error_set(error,
                         access(program, F_OK) == 0
                             ? "it is not executable; chmod +x it, and pack again"
                             : "the archive has no such program; give its path as tar -t lists it");
    pid_t child = fork();
    if (child == 0)
        become(program, tree, environment.items);
    if (child < 0)
        return error_system(error, "cannot start it");
    int status = W_EXITCODE(EXEC_FAILED, 0);
    while (!process_wait(child, clock_monotonic() + POLL_SECONDS, &status))
        if (*cancelled)
            kill(child, SIGKILL);
    if (*cancelled)
        return error_set_kind(error, ERROR_CANCELLED, "interrupted");
    if (WIFSIGNALED(status))
        return error_set(error, "it was killed by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) == EXEC_FAILED)
        return error_set(error, "it, its interpreter or a command in it could not be started");
    return status ? error_set(error, "it exited with status %d", WEXITSTATUS(status)) : 0;
}

int setup_program_run(const struct item *archive, const char *tree, struct error *error)
{
    const struct active_transfer *active = archive->active;
    const char *name = rule_option(active->route->rule, OPTION_SETUP);
    AUTO_FREE char *program = name ? path_absolute(tree, name) : NULL;
    if (!name || run(program, tree, &active->run->cancelled, error) == 0)
        return 0;
    AUTO_FREE char *url = location_url(&active->route->source, archive->entry.source);
    return error_prefix(error, "setup=%s failed for %s", name, url);
}
