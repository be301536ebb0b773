#include "rpc/spawner.h"

#include "common/io.h"
#include "common/process.h"
#include "common/units.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHANNEL (STDERR_FILENO + 1)
#define LARGEST_REQUEST (192 * KIB)

struct started {
    pid_t pid;
    uint32_t number;
};

/* A request is a number and the words of a command, with a NUL after each. */
static struct started start_program(char *request, size_t length, char *const *environment)
{
    struct started started;
    memcpy(&started.number, request, sizeof(started.number));
    started.pid = fork();
    if (started.pid != 0)
        return started;
    struct strings argv = {0};
    for (size_t at = sizeof(started.number); at < length; at += strlen(request + at) + 1)
        strings_take(&argv, request + at);
    process_reset_signals();
    if (argv.count > 0)
        execve(argv.items[0], argv.items, environment);
    _exit(1);
}

static _Noreturn void serve(char *const *environment)
{
    static char request[LARGEST_REQUEST];
    struct started *all = NULL;
    size_t count = 0;
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    struct pollfd events[] = {{CHANNEL, POLLIN, 0},
                              {signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK), POLLIN, 0}};
    for (;;) {
        poll(events, COUNT_OF(events), -1);
        if (events[0].revents) {
            ssize_t length = recv(CHANNEL, request, sizeof(request) - 1, 0);
            if (length < (ssize_t)sizeof(uint32_t))
                _exit(0);
            *ARRAY_APPEND(all, count) = start_program(request, (size_t)length, environment);
        }
        struct signalfd_siginfo ignored;
        while (read(events[1].fd, &ignored, sizeof(ignored)) > 0)
            continue;
        for (size_t i = count; i-- > 0;)
            if (all[i].pid < 0 || waitpid(all[i].pid, NULL, WNOHANG) != 0) {
                send(CHANNEL, &all[i].number, sizeof(all[i].number), MSG_NOSIGNAL);
                all[i] = all[--count];
            }
    }
}

static _Noreturn void detach(int channel, char *const *environment, const char *log)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    if (fork() != 0)
        _exit(0);
    prctl(PR_SET_NAME, "sstage-launcher");
    channel = fcntl(channel, F_DUPFD, CHANNEL + 1);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(open(log, O_WRONLY | O_CREAT | O_APPEND, 0600), STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    dup3(channel, CHANNEL, O_CLOEXEC);
    io_close_from(CHANNEL + 1);
    serve(environment);
}

int spawner_start(char *const *environment, const char *log, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot start the other nodes' agents");
    /* A subreaper would get the orphan back. */
    int subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &subreaper);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    pid_t child = fork();
    if (child == 0)
        detach(ends[1], environment, log);
    if (child < 0)
        error_system(error, "cannot start the other nodes' agents");
    else
        waitpid(child, NULL, 0);
    prctl(PR_SET_CHILD_SUBREAPER, subreaper);
    close(ends[1]);
    if (child < 0)
        io_close(&ends[0]);
    return ends[0];
}

void spawner_run(int channel, uint32_t number, const struct strings *argv)
{
    AUTO_BUFFER struct buffer request = {0};
    buffer_add(&request, &number, sizeof(number));
    for (size_t i = 0; i < argv->count; i++)
        buffer_add(&request, argv->items[i], strlen(argv->items[i]) + 1);
    send(channel, request.data, request.length, MSG_NOSIGNAL);
}

bool spawner_next_ended(int channel, uint32_t *number)
{
    return recv(channel, number, sizeof(*number), MSG_DONTWAIT) == sizeof(*number);
}
