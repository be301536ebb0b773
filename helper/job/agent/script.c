#include "job/agent/script.h"

#include "common/io.h"
#include "common/message.h"
#include "common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Slurm signals a job's processes one after another. */
#define PROBE_TIMEOUT_NANOSECONDS 100000000

/* All but those of job control, which should stop us along with the script. */
static void signals_handled(sigset_t *set)
{
    sigfillset(set);
    sigdelset(set, SIGTSTP);
    sigdelset(set, SIGTTIN);
    sigdelset(set, SIGTTOU);
}

/*
 * Some signals are sent to us alone, and some to the whole group or job. The probe is an idle
 * process beside the script: a signal that it got too has reached the script already.
 */
static _Noreturn void signal_probe(int fd)
{
    prctl(PR_SET_NAME, "sstage-witness");
    fd = dup2(fd, STDIN_FILENO);
    io_close_from(STDIN_FILENO + 1);
    for (int number; read(fd, &number, sizeof(number)) == sizeof(number);) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        struct timespec timeout = {0, PROBE_TIMEOUT_NANOSECONDS};
        bool seen = TEMP_FAILURE_RETRY(sigtimedwait(&one, NULL, &timeout)) == number;
        if (io_write(fd, &seen, sizeof(seen)) < 0)
            break;
    }
    _exit(0);
}

static bool probe_saw(const struct script *script, int number)
{
    bool seen = false;
    if (io_write(script->probe_fd, &number, sizeof(number)) < 0 ||
        read(script->probe_fd, &seen, sizeof(seen)) != sizeof(seen))
        return false;
    return seen;
}

void script_adopt(struct script *script, pid_t pid, int release_fd)
{
    sigset_t handled;
    signals_handled(&handled);
    sigprocmask(SIG_SETMASK, &handled, NULL);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    fcntl(release_fd, F_SETFD, FD_CLOEXEC);
    *script = (struct script){.pid = pid,
                              .release_fd = release_fd,
                              .signal_fd = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK),
                              .probe_fd = -1};
}

static void start_signal_probe(struct script *script)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    script->signal_probe = fork();
    if (script->signal_probe == 0)
        signal_probe(ends[1]);
    close(ends[1]);
    script->probe_fd = ends[0];
}

static bool asks_to_stop(int number)
{
    return number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT;
}

/* The next signal that came from outside, or 0. */
static int next_signal(struct script *script)
{
    struct signalfd_siginfo info;
    while (read(script->signal_fd, &info, sizeof(info)) == sizeof(info)) {
        int number = (int)info.ssi_signo;
        if (number == SIGCHLD || (pid_t)info.ssi_pid == getpid())
            continue;
        if (!script->stop_signal && asks_to_stop(number))
            script->stop_signal = number;
        return number;
    }
    return 0;
}

bool script_stop_requested(void *script)
{
    struct script *held = script;
    for (int number; (number = next_signal(held));)
        if (held->release_fd >= 0 && !held->stop_signal && number != SIGCONT && number != SIGWINCH)
            message("signal %d (%s) came before the script started, and is not passed on", number,
                    strsignal(number));
    return held->stop_signal != 0;
}

void script_release(struct script *script, const struct script_env *script_env)
{
    start_signal_probe(script);
    AUTO_BUFFER struct buffer bytes = {0};
    script_env_encode(script_env, &bytes);
    io_write(script->release_fd, bytes.data, bytes.length);
    io_close(&script->release_fd);
}

/*
 * Also collects orphans, which are ours as a subreaper. Another thread's child, such as a
 * credential_process, is left for that thread to wait for.
 */
static bool reap(struct script *script)
{
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG | __WNOTHREAD)) != 0;) {
        if (ended == script->signal_probe)
            script->signal_probe = 0;
        if (ended == script->pid)
            script->status = status;
        if (ended == script->pid || ended < 0)
            return true;
    }
    return false;
}

void script_wait(struct script *script)
{
    io_close(&script->release_fd);
    while (!reap(script)) {
        poll(&(struct pollfd){.fd = script->signal_fd, .events = POLLIN}, 1, -1);
        for (int number; (number = next_signal(script));) {
            bool is_noted = script->on_stop_signal && asks_to_stop(number);
            if (is_noted) {
                script->on_stop_signal(script->context, SIGNAL_RECEIVED);
                script->catches_stop_signal = process_has_signal(script->pid, "SigCgt:", number);
            }
            if (probe_saw(script, number))
                continue;
            if (is_noted)
                script->on_stop_signal(script->context, SIGNAL_PASSING_ON);
            kill(script->pid, number);
        }
    }
    io_close(&script->probe_fd);
    if (script->signal_probe > 0) {
        kill(script->signal_probe, SIGKILL);
        waitpid(script->signal_probe, NULL, 0);
    }
}

int script_exit_like(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    int number = WTERMSIG(status);
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    /* A core dump of ours would replace the script's. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    return 128 + number;
}
