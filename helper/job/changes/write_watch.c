#include "job/changes/write_watch.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/mount_points.h"
#include "common/path.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define MILLISECONDS UINT64_C(1000000)
/* Slurm signals a job's processes one after another, so a writer may die before we hear of it. */
#define SIGNAL_LEAD (50 * MILLISECONDS)
/* A process that still writes this long after a signal has survived it. */
#define SIGNAL_EFFECT (250 * MILLISECONDS)
#define SAVE_INTERVAL 0.1
/* In the lowest bit of a time in TABLE_CLOSED: the file got its name when it was already whole. */
#define RENAMED 1

struct closed_file {
    ino_t inode;
    uint64_t closed;
    uint64_t opened;
};

static uint64_t key_of(ino_t inode, bool of_opening)
{
    return text_hash(&inode, sizeof(inode), of_opening);
}

static void note_closed(struct write_watch *watch, const char *path, const struct stat *status,
                        bool renamed)
{
    uint64_t key = key_of(status->st_ino, false);
    uint64_t number = u64_map_get(&watch->closed_numbers, key);
    struct closed_file *file =
        number ? &watch->closed[number - 1] : ARRAY_APPEND(watch->closed, watch->closed_count);
    u64_map_put(&watch->closed_numbers, key, (uint64_t)(file - watch->closed) + 1);
    *file = (struct closed_file){status->st_ino, (clock_nanoseconds() | RENAMED) - !renamed,
                                 u64_map_get(&watch->opened, text_hash(path, strlen(path), 0))};
}

/* A file may be closed many times a second, but one that was renamed into place is final. */
static bool must_save_now(const struct write_watch *watch)
{
    for (size_t i = 0; i < watch->closed_count; i++)
        if (watch->closed[i].closed & RENAMED)
            return true;
    return false;
}

static void save(struct job *job)
{
    struct write_watch *watch = job->tracking.write_watch;
    for (size_t i = 0; i < watch->closed_count; i++) {
        const struct closed_file *file = &watch->closed[i];
        journal_put(&job->journal, TABLE_CLOSED, key_of(file->inode, false), file->closed);
        if (file->opened)
            journal_put(&job->journal, TABLE_CLOSED, key_of(file->inode, true), file->opened);
    }
    journal_flush(&job->journal);
    free(watch->closed);
    watch->closed = NULL;
    watch->closed_count = 0;
    u64_map_free(&watch->closed_numbers);
}

enum arrival {
    THERE_BEFORE, /* the script, so its files are inputs */
    CREATED,
    MOVED_IN
};

static bool is_above_source(const struct write_watch *watch, const char *path)
{
    for (size_t i = 0; i < watch->sources.count; i++)
        if (path_below(path, watch->sources.items[i]))
            return true;
    return false;
}

static bool is_in_source(const struct write_watch *watch, const char *path)
{
    for (size_t i = 0; i < watch->sources.count; i++)
        if (path_below(watch->sources.items[i], path))
            return true;
    return false;
}

static void take_in(struct write_watch *watch, const char *path, enum arrival arrival);

/* A directory that cannot be watched has no record of closing, so its files count as open. */
static void watch_directory(struct write_watch *watch, const char *path, enum arrival arrival)
{
    int number = inotify_add_watch(watch->events, path,
                                   IN_ONLYDIR | IN_OPEN | IN_CLOSE_WRITE | IN_CREATE | IN_MOVED_TO);
    if (number < 0)
        return;
    while (watch->directories.count <= (size_t)number)
        strings_add(&watch->directories, "");
    text_replace(&watch->directories.items[number], text_copy(path));

    DIR *listing = opendir(path);
    for (const struct dirent *child; listing && (child = readdir(listing));) {
        if (text_equal(child->d_name, ".") || text_equal(child->d_name, "..") ||
            (arrival == THERE_BEFORE && child->d_type == DT_REG))
            continue;
        AUTO_FREE char *inner = path_join(path, child->d_name);
        take_in(watch, inner, arrival);
    }
    if (listing)
        closedir(listing);
}

/* A link is followed only where a rule's own path leads through it. */
static void take_in(struct write_watch *watch, const char *path, enum arrival arrival)
{
    struct stat status;
    bool is_above = is_above_source(watch, path);
    if ((!is_above && !is_in_source(watch, path)) || (is_above ? stat : lstat)(path, &status) < 0)
        return;
    if (watch->has_mounts && status.st_dev != watch->disk && mount_points_hold(path))
        return;
    if (S_ISDIR(status.st_mode))
        watch_directory(watch, path, arrival);
    else if (S_ISREG(status.st_mode) && arrival != THERE_BEFORE)
        note_closed(watch, path, &status, arrival == MOVED_IN);
}

static void handle(struct job *job, const struct inotify_event *event)
{
    struct write_watch *watch = job->tracking.write_watch;
    bool is_opening = event->mask & IN_OPEN;
    if (event->len == 0 || (size_t)event->wd >= watch->directories.count ||
        (is_opening && !journal_field(&job->journal, FIELD_SIGNALLED)))
        return;
    AUTO_FREE char *path = path_join(watch->directories.items[event->wd], event->name);
    struct stat status;
    if (is_opening)
        u64_map_put(&watch->opened, text_hash(path, strlen(path), 0), clock_nanoseconds());
    else if (event->mask & IN_CLOSE_WRITE && lstat(path, &status) == 0)
        note_closed(watch, path, &status, false);
    else if (event->mask & IN_CREATE && event->mask & IN_ISDIR)
        take_in(watch, path, CREATED);
    /* A link, hard or symbolic, is never closed. */
    else if (event->mask & IN_MOVED_TO || (event->mask & IN_CREATE && lstat(path, &status) == 0 &&
                                           (status.st_nlink > 1 || S_ISLNK(status.st_mode))))
        take_in(watch, path, MOVED_IN);
}

/* Called with the lock held. */
static void read_events(struct job *job)
{
    _Alignas(struct inotify_event) char bytes[16 * KIB];
    for (ssize_t count;
         (count = read(job->tracking.write_watch->events, bytes, sizeof(bytes))) > 0;) {
        for (size_t at = 0; at < (size_t)count;) {
            const struct inotify_event *event = (const struct inotify_event *)(bytes + at);
            handle(job, event);
            at += sizeof(*event) + event->len;
        }
        if ((size_t)count < sizeof(bytes) / 2)
            return;
    }
}

void write_watch_note_signal(struct job *job)
{
    struct write_watch *watch = job->tracking.write_watch;
    struct journal *journal = &job->journal;
    if (!journal_field(journal, FIELD_WATCHED))
        return;
    pthread_mutex_lock(&watch->lock);
    read_events(job);
    if (clock_nanoseconds() > journal_field(journal, FIELD_SIGNALLED) + SIGNAL_EFFECT) {
        journal_set(journal, FIELD_SIGNALLED_BEFORE, journal_field(journal, FIELD_SIGNALLED));
        journal_set(journal, FIELD_SIGNALLED, clock_nanoseconds());
    }
    pthread_mutex_unlock(&watch->lock);
}

void write_watch_note_time(struct job *job, enum field field)
{
    struct write_watch *watch = job->tracking.write_watch;
    pthread_mutex_lock(&watch->lock);
    if (watch->events >= 0)
        read_events(job);
    journal_set(&job->journal, field, clock_nanoseconds());
    pthread_mutex_unlock(&watch->lock);
}

static void *keep_watch(void *context)
{
    struct job *job = context;
    struct write_watch *watch = job->tracking.write_watch;
    struct pollfd sources[] = {
        {watch->stop, POLLIN}, {watch->signals, POLLIN}, {watch->events, POLLIN}};
    for (double save_at = 0; !sources[0].revents;) {
        poll(sources, COUNT_OF(sources), save_at > 0 ? clock_poll_timeout(save_at) : -1);
        struct signalfd_siginfo signal;
        if (sources[1].revents)
            write_watch_note_signal(job);
        /* The thread that passes it on to the script may be busy, but will tell of any later one.
         */
        if (sources[1].revents &&
            (!watch->takes_signals || read(watch->signals, &signal, sizeof(signal)) < 0))
            sources[1].fd = -1;

        pthread_mutex_lock(&watch->lock);
        read_events(job);
        if (sources[0].revents || must_save_now(watch) ||
            (save_at > 0 && clock_monotonic() >= save_at))
            save(job);
        if (watch->closed_count == 0)
            save_at = 0;
        else if (!(save_at > 0))
            save_at = clock_monotonic() + SAVE_INTERVAL;
        pthread_mutex_unlock(&watch->lock);
    }
    return NULL;
}

static void start_thread(struct job *job, bool takes_signals)
{
    struct write_watch *watch = job->tracking.write_watch;
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    watch->takes_signals = takes_signals;
    watch->signals = signalfd(-1, &term, SFD_CLOEXEC | SFD_NONBLOCK);
    watch->stop = eventfd(0, EFD_CLOEXEC);
    watch->events = watch->stop < 0 ? -1 : inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (watch->events >= 0 && (errno = pthread_create(&watch->thread, NULL, keep_watch, job)) != 0)
        io_close(&watch->events);
    if (watch->events < 0)
        message("cannot watch the outputs (inotify: %s); if the job is killed, those changed since "
                "their last push are kept instead of delivered",
                strerror(errno));
}

void write_watch_start(struct job *job, bool takes_signals)
{
    struct write_watch *watch = job->tracking.write_watch;
    pthread_mutex_lock(&watch->lock);
    size_t before = watch->sources.count;
    strings_free(&watch->sources);
    struct stat status;
    watch->has_mounts = plan_has_option(&job->plan.expanded, OPTION_MOUNT);
    watch->disk = stat(job->identity.stage_dir, &status) == 0 ? status.st_dev : 0;
    for (size_t i = 0; i < job->plan.count; i++)
        if (rule_when(&job->plan.expanded.rules[i]) != WHEN_SUCCESS)
            strings_add(&watch->sources, job->plan.routes[i].source.path);
    if (watch->sources.count > before) {
        bool script_has_run = journal_field(&job->journal, FIELD_SCRIPT_STARTED);
        if (before == 0) {
            journal_set(&job->journal, FIELD_WATCHED, true);
            start_thread(job, takes_signals);
        }
        take_in(watch, job->identity.stage_dir, script_has_run ? CREATED : THERE_BEFORE);
        save(job);
    }
    pthread_mutex_unlock(&watch->lock);
}

void write_watch_stop(struct job *job)
{
    struct write_watch *watch = job->tracking.write_watch;
    if (watch->events >= 0) {
        eventfd_write(watch->stop, 1);
        pthread_join(watch->thread, NULL);
    }
    io_close(&watch->events);
    io_close(&watch->stop);
    io_close(&watch->signals);
    strings_free(&watch->sources);
    strings_free(&watch->directories);
    u64_map_free(&watch->opened);
}

bool write_watch_was_interrupted(const struct journal *journal)
{
    return journal_field(journal, FIELD_WATCHED) &&
           journal_field(journal, FIELD_VERDICT) == VERDICT_FAILURE &&
           (journal_field(journal, FIELD_SIGNALLED) || journal_field(journal, FIELD_KILLED) ||
            journal_field(journal, FIELD_SCRIPT_DIED) ||
            !journal_field(journal, FIELD_SCRIPT_ENDED));
}

uint64_t write_watch_last_closed(struct journal *journal, const struct stat *status)
{
    return journal_get(journal, TABLE_CLOSED, key_of(status->st_ino, false));
}

bool write_watch_is_whole(struct journal *journal, const struct stat *status)
{
    uint64_t closed = write_watch_last_closed(journal, status);
    uint64_t opened = journal_get(journal, TABLE_CLOSED, key_of(status->st_ino, true));
    uint64_t modified = clock_to_nanoseconds(status->st_mtim);
    if (!closed || modified > closed)
        return false;
    if (closed & RENAMED)
        return true;
    /* A handler opens its file after the signal, or goes on writing well after it. */
    uint64_t signals[] = {journal_field(journal, FIELD_SIGNALLED_BEFORE),
                          journal_field(journal, FIELD_SIGNALLED)};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (closed + SIGNAL_LEAD >= signals[i] && opened < signals[i] &&
            modified <= signals[i] + SIGNAL_EFFECT)
            return false;
    /* The script runs on until the agent has passed the signal on, and may open a file meanwhile.
     */
    uint64_t passed_on = journal_field(journal, FIELD_PASSED_ON);
    if (closed >= passed_on && opened < passed_on && modified <= passed_on + SIGNAL_LEAD)
        return false;
    uint64_t died = journal_field(journal, FIELD_SCRIPT_DIED);
    if (closed + SIGNAL_LEAD >= (passed_on ? MIN(passed_on, died) : died) &&
        closed <= died + SIGNAL_LEAD)
        return false;
    return !journal_field(journal, FIELD_KILLED) ||
           closed + CRASH_LEAD < journal_field(journal, FIELD_KILLED);
}
