#include "engine/workers/stuck_threads.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/units.h"
#include "engine/workers/awake_clock.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#define GIVE_UP_SIGNAL (SIGRTMAX - 1)
#define LOOK_INTERVAL 0.05
/* Some file systems wake a waiting thread now and then. After this many periods, any sleep counts.
 */
#define MOST_PERIODS 3
#define DETACHED_STACK_SIZE (256 * KIB)

struct tracked_thread {
    LIST_ENTRY(tracked_thread) link;
    void *_Atomic owner;
    void (*given_up)(void *context);
    void *context;
    pthread_t handle;
    pid_t id; /* 0 until it has started */
    atomic_bool is_given_up;
    uint64_t processor_time;
    double last_ran;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tracked_thread) threads;
static _Thread_local struct tracked_thread *self;

static void stay_if_given_up(int number)
{
    (void)number;
    while (self && self->is_given_up)
        pause();
}

static void install_handler(void)
{
    struct sigaction action = {.sa_handler = stay_if_given_up, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    sigaction(GIVE_UP_SIGNAL, &action, NULL);
}

struct tracked_thread *stuck_threads_track(void *owner, void (*given_up)(void *context),
                                           void *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);
    struct tracked_thread *thread = memory_new(sizeof(*thread));
    *thread = (struct tracked_thread){.owner = owner, .given_up = given_up, .context = context};
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&threads, thread, link);
    pthread_mutex_unlock(&lock);
    return thread;
}

void stuck_threads_enter(struct tracked_thread *thread)
{
    self = thread;
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, GIVE_UP_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    pid_t id = gettid();
    pthread_mutex_lock(&lock);
    thread->handle = pthread_self();
    thread->id = id;
    pthread_mutex_unlock(&lock);
}

void stuck_threads_untrack(struct tracked_thread *thread)
{
    pthread_mutex_lock(&lock);
    LIST_REMOVE(thread, link);
    pthread_mutex_unlock(&lock);
    if (self == thread)
        self = NULL;
    free(thread);
}

void *stuck_threads_owner(void)
{
    return self ? self->owner : NULL;
}

void stuck_threads_set_owner(void *owner)
{
    self->owner = owner;
}

static uint64_t processor_time(const struct tracked_thread *thread)
{
    clockid_t clock;
    struct timespec used = {0};
    if (pthread_getcpuclockid(thread->handle, &clock) == 0)
        clock_gettime(clock, &used);
    return clock_to_nanoseconds(used);
}

/* A thread that only waits for a processor may be anywhere, even within malloc(). */
static bool is_runnable(const struct tracked_thread *thread)
{
    AUTO_FREE char *path = text_format("/proc/self/task/%d/stat", thread->id);
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    io_read_file(path, 4 * KIB, &text, &ignored);
    const char *end_of_name = strrchr(buffer_text(&text), ')');
    return end_of_name && text_starts(end_of_name, ") R");
}

static bool is_stuck(struct tracked_thread *thread, double now, double seconds)
{
    if (!thread->id)
        return false;
    uint64_t used = processor_time(thread);
    if (used != thread->processor_time)
        thread->last_ran = now;
    thread->processor_time = used;
    return now - thread->last_ran >= seconds && !is_runnable(thread) &&
           processor_time(thread) == used;
}

/* Returns the first thread that is stuck, now given up, and says whether any is meant at all. */
static struct tracked_thread *give_up_one(bool (*is_meant)(void *owner, void *context),
                                          void *context, double seconds, bool *any)
{
    struct tracked_thread *thread;
    double now = awake_clock_read();
    pthread_mutex_lock(&lock);
    LIST_FOREACH(thread, &threads, link)
    {
        void *owner = thread->owner;
        if (!owner || !is_meant(owner, context))
            continue;
        *any = true;
        if (is_stuck(thread, now, seconds)) {
            thread->is_given_up = true;
            pthread_kill(thread->handle, GIVE_UP_SIGNAL);
            thread->owner = NULL;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return thread;
}

void stuck_threads_give_up(bool (*is_meant)(void *owner, void *context), void *context,
                           double seconds)
{
    stuck_threads_skip_exit_handlers();
    double overdue = awake_clock_read() + MOST_PERIODS * seconds;
    for (bool any = true; any;) {
        any = false;
        const struct tracked_thread *thread =
            give_up_one(is_meant, context, awake_clock_read() > overdue ? 0 : seconds, &any);
        if (thread && thread->given_up)
            thread->given_up(thread->context);
        else if (!thread && any)
            clock_sleep(LOOK_INTERVAL);
    }
}

bool stuck_threads_start(void *(*work)(void *context), void *context, bool joinable)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, DETACHED_STACK_SIZE);
    pthread_attr_setdetachstate(&attributes,
                                joinable ? PTHREAD_CREATE_JOINABLE : PTHREAD_CREATE_DETACHED);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(&thread, &attributes, work, context) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return has_started;
}

static void exit_at_once(int status, void *unused)
{
    (void)unused;
    fflush(stdout);
    _exit(status);
}

void stuck_threads_skip_exit_handlers(void)
{
    static atomic_bool is_arranged;
    if (!atomic_exchange(&is_arranged, true))
        on_exit(exit_at_once, NULL);
}
