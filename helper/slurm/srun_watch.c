#include "slurm/srun_watch.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/units.h"
#include "slurm/query.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* The controller is asked only while srun is stuck. */
#define INTERVAL 10.0

static bool is_full(int fd)
{
    return poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 0) == 0;
}

static bool is_stopped(pid_t pid)
{
    AUTO_FREE char *path = text_format("/proc/%d/status", pid);
    AUTO_BUFFER struct buffer status = {0};
    struct error ignored;
    io_read_file(path, 64 * KIB, &status, &ignored);
    return strstr(buffer_text(&status), "\nState:\tT");
}

static bool is_over(const char *job)
{
    AUTO_SLURM_TABLE struct slurm_table table = {0};
    struct error ignored;
    if (query_queued_job(&table, job, "State", &ignored) < 0)
        return false;
    for (size_t i = 0; i < table.count; i++)
        if (strstr("RUNNING SUSPENDED STOPPED SIGNALING RESIZING", table.rows[i].cells[0]))
            return false;
    return true;
}

void srun_watch_start(const char *job)
{
    pid_t srun = getpid();
    if (fork() != 0)
        return;
    /* Ctrl-Z must not stop this process too. */
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    while (getppid() == srun) {
        clock_sleep(INTERVAL);
        if (!(is_full(STDOUT_FILENO) || is_full(STDERR_FILENO) || is_stopped(srun)) ||
            !is_over(job))
            continue;
        if (!is_full(STDERR_FILENO))
            message("job %s is over; output that was not yet read is dropped", job);
        kill(srun, SIGKILL);
        break;
    }
    _exit(EXIT_SUCCESS);
}
