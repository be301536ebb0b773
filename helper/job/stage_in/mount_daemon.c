#include "job/stage_in/mount_daemon.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/plugin_protocol.h"
#include "common/process.h"
#include "job/stage_in/mount_support.h"
#include "job/state/job_file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define POLL_MILLISECONDS 100
#define KILL_TIMEOUT 2.0
#define MOUNTING_MILLISECONDS 5000
#define FIRST_SPARE_FD 10

struct launch {
    struct mount_daemon *daemon;
    const struct job *job;
    char *program;
    int fds[3]; /* the description, the channel and the reports */
    int failure;
};

static void spawn(struct launch *launch)
{
    static const int PLACES[] = {STDIN_FILENO, MOUNT_CHANNEL_FD, MOUNT_REPORTS_FD};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (size_t i = 0; i < COUNT_OF(PLACES); i++) {
        int high = fcntl(launch->fds[i], F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
        io_close(&launch->fds[i]);
        posix_spawn_file_actions_adddup2(&actions, launch->fds[i] = high, PLACES[i]);
    }
    /* A script that is told to end must still be able to read while it saves its state. */
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    launch->failure =
        posix_spawn(&launch->daemon->pid, launch->program, &actions, &attributes,
                    (char *[]){MOUNT_DAEMON, launch->job->identity.directory, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
}

/* While it is stopped, a reader whose request it has taken cannot even be killed. */
static void continue_if_stopped(pid_t pid)
{
    siginfo_t news = {0};
    if (waitid(P_PID, (id_t)pid, &news, WSTOPPED | WNOHANG) == 0 && news.si_pid == pid)
        kill(pid, SIGCONT);
}

static void *be_parent(void *launch)
{
    struct mount_daemon *daemon = ((struct launch *)launch)->daemon;
    spawn(launch);
    pid_t pid = daemon->pid;
    sem_post(&daemon->has_started);
    while (sem_timedwait(&daemon->has_ended, &(struct timespec){time(NULL) + 2, 0}) < 0)
        continue_if_stopped(pid);
    return NULL;
}

static void end_parent(struct mount_daemon *daemon)
{
    sem_post(&daemon->has_ended);
    pthread_join(daemon->parent, NULL);
    io_close(&daemon->channel);
    daemon->pid = 0;
}

static int open_descriptors(struct launch *launch, struct error *error)
{
    struct mount_daemon *daemon = launch->daemon;
    const struct job *job = launch->job;
    AUTO_JSON struct json_object *description = job_file_describe_own(job);
    json_set_number(description, "memory", job->engine.memory);
    size_t size = job->plan.count * sizeof(struct mount_report);
    int ends[2];
    void *reports = MAP_FAILED;
    if ((launch->fds[0] = memfd_create("job", MFD_CLOEXEC)) < 0 ||
        io_write_at(launch->fds[0], json_line(description), strlen(json_line(description)), 0) <
            0 ||
        (launch->fds[2] = memfd_create("reports", MFD_CLOEXEC)) < 0 ||
        ftruncate(launch->fds[2], (off_t)size) < 0 ||
        (reports = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, launch->fds[2], 0)) ==
            MAP_FAILED ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot start " MOUNT_DAEMON);
    *daemon =
        (struct mount_daemon){.channel = ends[0], .reports = reports, .count = job->plan.count};
    launch->fds[1] = ends[1];
    return 0;
}

static int start(struct launch *launch, struct error *error)
{
    struct mount_daemon *daemon = launch->daemon;
    if (open_descriptors(launch, error) < 0)
        return -1;
    sem_init(&daemon->has_started, 0, 0);
    sem_init(&daemon->has_ended, 0, 0);
    if ((errno = pthread_create(&daemon->parent, NULL, be_parent, launch)) == 0) {
        TEMP_FAILURE_RETRY(sem_wait(&daemon->has_started));
        if (launch->failure)
            end_parent(daemon);
        errno = launch->failure;
    }
    return errno ? error_system(error, "cannot start %s", launch->program) : 0;
}

int mount_daemon_start(struct mount_daemon *daemon, struct job *job, struct error *error)
{
    struct launch launch = {daemon, job, mount_support_find(error), {-1, -1, -1}};
    int result = launch.program ? start(&launch, error) : -1;
    for (size_t i = 0; i < COUNT_OF(launch.fds); i++)
        io_close(&launch.fds[i]);
    free(launch.program);
    return result;
}

int mount_daemon_await(struct mount_daemon *daemon, struct job *job, struct error *error)
{
    while (poll(&(struct pollfd){daemon->channel, POLLIN, 0}, 1, POLL_MILLISECONDS) <= 0)
        if (job->engine.watch(job->engine.watch_context, &(struct tally){0}))
            return error_set_kind(error, ERROR_CANCELLED, "interrupted");
    char step;
    return read(daemon->channel, &step, 1) == 1
               ? 0
               : error_set(error, MOUNT_DAEMON
                           " ended before it had mounted: it lacks libfuse 3, or was killed");
}

void mount_daemon_mount(struct mount_daemon *daemon)
{
    send(daemon->channel, MOUNT_STEP, 1, MSG_NOSIGNAL);
    /* If it were killed now, its fusermount3 could mount after we had looked for mounts. */
    TEMP_FAILURE_RETRY(
        poll(&(struct pollfd){daemon->channel, POLLIN, 0}, 1, MOUNTING_MILLISECONDS));
}

bool mount_daemon_stop(struct mount_daemon *daemon)
{
    if (!daemon->pid)
        return true;
    bool is_alive = poll(&(struct pollfd){daemon->channel, POLLRDHUP, 0}, 1, 0) == 0;
    int status;
    kill(daemon->pid, SIGKILL);
    process_wait(daemon->pid, clock_monotonic() + KILL_TIMEOUT, &status);
    end_parent(daemon);
    return is_alive;
}

void mount_daemon_free(struct mount_daemon *daemon)
{
    mount_daemon_stop(daemon);
    if (daemon->reports)
        munmap(daemon->reports, daemon->count * sizeof(struct mount_report));
    *daemon = (struct mount_daemon){0};
}
