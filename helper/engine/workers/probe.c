#include "engine/workers/probe.h"

#include "common/path.h"
#include "common/text.h"
#include "engine/workers/awake_clock.h"
#include "engine/workers/stuck_threads.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

struct probe {
    LIST_ENTRY(probe) link;
    char *path;
    enum probe_depth depth;
    double started;
    atomic_bool is_answered;
    unsigned users; /* besides its thread */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t answer = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, probe) unanswered;

/* Threads that have answered. One that is still exiting at a fork could hold a lock for good. */
static pthread_t *finished;
static size_t finished_count;

static pid_t first_process;

/* Called with the lock held. */
static void join_finished(void)
{
    while (finished_count > 0)
        pthread_join(finished[--finished_count], NULL);
    free(finished);
    finished = NULL;
}

/* The lock stays taken, so that no thread finishes after this. */
static void join_at_exit(void)
{
    if (getpid() != first_process)
        return;
    pthread_mutex_lock(&lock);
    join_finished();
}

static void free_if_unused(struct probe *probe)
{
    if (probe->users > 0 || !probe->is_answered)
        return;
    free(probe->path);
    free(probe);
}

/* An error is an answer too. */
static void ask(const struct probe *probe)
{
    AUTO_FREE char *path = text_copy(probe->path);
    struct statx status;
    while (statx(AT_FDCWD, path, AT_STATX_FORCE_SYNC, STATX_MODE, &status) < 0 && strlen(path) > 1)
        text_replace(&path, path_parent(path));
    if (probe->depth == PROBE_SERVERS)
        statfs(path, &(struct statfs){0});
}

static void *run(void *context)
{
    struct probe *probe = context;
    ask(probe);
    pthread_mutex_lock(&lock);
    LIST_REMOVE(probe, link);
    probe->is_answered = true;
    *ARRAY_APPEND(finished, finished_count) = pthread_self();
    free_if_unused(probe);
    pthread_cond_broadcast(&answer);
    pthread_mutex_unlock(&lock);
    return NULL;
}

struct probe *probe_start(const char *path, enum probe_depth depth)
{
    pthread_mutex_lock(&lock);
    if (!first_process && atexit(join_at_exit) == 0)
        first_process = getpid();
    struct probe *probe = LIST_FIRST(&unanswered);
    while (probe && !text_equal(probe->path, path))
        probe = LIST_NEXT(probe, link);
    if (!probe) {
        probe = memory_new(sizeof(*probe));
        *probe =
            (struct probe){.path = text_copy(path), .depth = depth, .started = awake_clock_read()};
        /* At a limit on processes, a file system is trusted. */
        if (stuck_threads_start(run, probe, true))
            LIST_INSERT_HEAD(&unanswered, probe, link);
        else
            probe->is_answered = true;
    }
    probe->users++;
    pthread_mutex_unlock(&lock);
    return probe;
}

bool probe_is_answered(const struct probe *probe)
{
    return probe->is_answered;
}

bool probe_wait_briefly(const struct probe *probe)
{
    pthread_mutex_lock(&lock);
    while (!probe->is_answered && awake_clock_wait(&answer, &lock))
        continue;
    pthread_mutex_unlock(&lock);
    return probe->is_answered;
}

double probe_age(const struct probe *probe)
{
    return awake_clock_read() - probe->started;
}

void probe_release(struct probe *probe)
{
    if (!probe)
        return;
    pthread_mutex_lock(&lock);
    probe->users--;
    free_if_unused(probe);
    join_finished();
    pthread_mutex_unlock(&lock);
}
