#include "job/recovery/watched.h"

#include "common/clock.h"
#include "common/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A zero byte among the child's output shows progress. */
static bool show_progress(void *context, const struct tally *total)
{
    uint64_t *last = context;
    uint64_t now = total ? total->files + total->bytes : 0;
    if (total && now != *last) {
        *last = now;
        io_write(STDOUT_FILENO, "", 1);
    }
    return false;
}

/* False if the child fell silent. */
static bool relay(int from_child, double patience)
{
    struct pollfd readable = {from_child, POLLIN, 0};
    while (poll(&readable, 1, clock_poll_timeout(clock_monotonic() + patience)) != 0) {
        char block[4096];
        ssize_t count = TEMP_FAILURE_RETRY(read(from_child, block, sizeof(block)));
        if (count <= 0)
            return true;
        for (ssize_t i = 0; i < count; i++)
            if (block[i])
                putchar(block[i]);
        fflush(stdout);
    }
    return false;
}

int watched_run(struct job *job, int (*work)(struct job *job), double patience, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(error, "cannot make a pipe");
    AUTO_CLOSE int from_child = ends[0];
    pid_t child = fork();
    if (child == 0) {
        static uint64_t last;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        job->engine.watch = show_progress;
        job->engine.watch_context = &last;
        _exit(work(job));
    }
    io_close(&ends[1]);
    if (child < 0)
        return error_system(error, "cannot start a process");
    if (!relay(from_child, patience)) {
        kill(child, SIGKILL);
        /* It will do nothing more, but may stay in the kernel with the journal open. */
        flock(job->journal.fd, LOCK_UN);
        return error_set(error, "no progress for %s", units_span(patience).text);
    }
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return WIFEXITED(status) ? WEXITSTATUS(status)
                             : error_set(error, "killed by signal %d", WTERMSIG(status));
}
