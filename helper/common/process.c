#include "common/process.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define LONGEST_ARGUMENT ((size_t)128 << 10)
#define EXEC_FAILED 127
#define DESCRIPTORS_IN_TABLE 2048
/* A killed process that is stuck in the kernel is left behind after this long. */
#define KILL_TIMEOUT 0.5

bool process_has_signal(pid_t pid, const char *field, int number)
{
    AUTO_FREE char *path = text_format("/proc/%d/status", pid);
    AUTO_BUFFER struct buffer status = {0};
    struct error ignored;
    io_read_file(path, 64 * KIB, &status, &ignored);
    const char *mask = strstr(buffer_text(&status), field);
    return mask && (strtoull(mask + strlen(field), NULL, 16) >> (number - 1) & 1);
}

void process_reset_signals(void)
{
    sigset_t none;
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* The epilog starts with descriptor 0 closed, so any of ours may be a standard one. */
static int move_high(int fd)
{
    return fcntl(fd, F_DUPFD, STDERR_FILENO + 1);
}

static _Noreturn void become(const struct command *command, int input, int output)
{
    input = move_high(input);
    output = move_high(output);
    int errors = move_high(command->shows_errors ? STDERR_FILENO : open("/dev/null", O_WRONLY));
    if (dup2(input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0)
        _exit(EXEC_FAILED);
    dup2(errors, STDERR_FILENO);
    io_close_from(STDERR_FILENO + 1);
    process_reset_signals();
    if (!command->prepare || command->prepare(command->context) == 0)
        execvpe(command->argv[0], command->argv, command->environment);
    _exit(EXEC_FAILED);
}

static int collect(int fd, const struct command *command, struct buffer *output)
{
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    while (TEMP_FAILURE_RETRY(poll(&readable, 1, clock_poll_timeout(command->deadline))) > 0) {
        char block[4096];
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, block, sizeof(block)));
        if (count <= 0)
            return (int)count;
        if (output->length + (size_t)count > command->output_limit) {
            errno = EMSGSIZE;
            return -1;
        }
        buffer_add(output, block, (size_t)count);
    }
    errno = ETIMEDOUT;
    return -1;
}

bool process_wait(pid_t child, double deadline, int *status)
{
    double pause = 50e-6;
    pid_t ended;
    while ((ended = waitpid(child, status, WNOHANG)) == 0 && clock_monotonic() < deadline) {
        clock_sleep(pause);
        pause = pause < 0.02 ? pause * 2 : pause;
    }
    /* An agent collects all its children while the script runs. The output must then speak for
     * itself. */
    return ended == child || (ended < 0 && errno == ECHILD);
}

static bool any_too_long(char *const *words)
{
    while (words && *words && strlen(*words) < LONGEST_ARGUMENT)
        words++;
    return words && *words;
}

int process_run(const struct command *command, struct buffer *output, struct error *error)
{
    const char *program = command->argv[0];
    if (any_too_long(command->argv + 1) || any_too_long(command->environment))
        return error_set(error, "cannot start %s: an option or a variable is over Linux's 128 KiB",
                         program);
    const struct buffer *given = command->input ? command->input : &(struct buffer){0};
    AUTO_CLOSE int input = memfd_create("input", MFD_CLOEXEC);
    int ends[2];
    if (input < 0 || io_write_at(input, given->data, given->length, 0) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return error_system(error, "cannot start %s", program);
    AUTO_CLOSE int from_child = ends[0];
    pid_t child = fork();
    if (child == 0)
        become(command, input, ends[1]);
    io_close(&ends[1]);
    if (child < 0)
        return error_system(error, "cannot start %s", program);

    int status = 0;
    int cause = collect(from_child, command, output) < 0 ? errno : 0;
    if (cause || !process_wait(child, command->deadline, &status)) {
        kill(-child, SIGKILL); /* its group, if `prepare` gave it one */
        kill(child, SIGKILL);
        process_wait(child, clock_monotonic() + KILL_TIMEOUT, &status);
        errno = cause ? cause : ETIMEDOUT;
        return error_system(error, "%s did not finish", program);
    }
    if (WIFSIGNALED(status))
        return error_set(error, "%s was killed by signal %d", program, WTERMSIG(status));
    if (WEXITSTATUS(status) == EXEC_FAILED)
        return error_set(error, "cannot execute %s", program);
    return WEXITSTATUS(status);
}

void process_settle_user_command(void)
{
    if (setresgid(getgid(), getgid(), getgid()) < 0)
        _exit(EXEC_FAILED);
    prctl(PR_SET_DUMPABLE, 0);
}

void process_widen_descriptor_table(void)
{
    /* The script inherits the limit, so that must end as it was. */
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    uint64_t count = MIN(process_raise_descriptor_limit(), DESCRIPTORS_IN_TABLE);
    int highest = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)count - 1);
    io_close(&highest);
    setrlimit(RLIMIT_NOFILE, &before);
}

uint64_t process_raise_descriptor_limit(void)
{
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);
    return descriptors.rlim_cur;
}
