#include "job/snapshot/change_watch.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/units.h"
#include "job/journal/fingerprint.h"

#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

/* No event tells of a write through a mapping, or to what a link leads to. */
#define LONGEST_TRUST 600.0
#define CHANGES (IN_ATTRIB | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF)

static uint64_t describe_root(const char *path)
{
    struct stat status;
    return stat(path, &status) < 0 ? 0 : fingerprint_of(&status) ^ status.st_ino << 3;
}

static void read_events(struct change_watch *watch)
{
    _Alignas(struct inotify_event) char bytes[16 * KIB];
    for (ssize_t count; (count = read(watch->events, bytes, sizeof(bytes))) > 0;)
        for (size_t at = 0; at < (size_t)count;) {
            const struct inotify_event *event = (const struct inotify_event *)(bytes + at);
            for (size_t i = 0; i < watch->count; i++)
                watch->sources[i].has_event |=
                    event->wd < 0 || u64_map_get(&watch->sources[i].watches, (uint64_t)event->wd);
            at += sizeof(*event) + event->len;
        }
}

void change_watch_begin(struct change_watch *watch, size_t rule, const char *path)
{
    pthread_mutex_lock(&watch->lock);
    read_events(watch);
    while (watch->count <= rule)
        *ARRAY_APPEND(watch->sources, watch->count) = (struct watched_source){0};
    u64_map_free(&watch->sources[rule].watches);
    watch->sources[rule] = (struct watched_source){describe_root(path), clock_monotonic()};
    pthread_mutex_unlock(&watch->lock);
}

void change_watch_add(struct change_watch *watch, size_t rule, const char *directory)
{
    pthread_mutex_lock(&watch->lock);
    if (watch->events < 0)
        watch->events = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    uint32_t changes = CHANGES | (watch->awaits_closing ? 0 : IN_MODIFY);
    int number = inotify_add_watch(watch->events, directory, changes | IN_ONESHOT | IN_ONLYDIR);
    if (number < 0)
        watch->sources[rule].is_unwatched = true;
    else
        u64_map_put(&watch->sources[rule].watches, (uint64_t)number, true);
    pthread_mutex_unlock(&watch->lock);
}

void change_watch_settle(struct change_watch *watch, size_t rule)
{
    pthread_mutex_lock(&watch->lock);
    if (rule < watch->count)
        watch->sources[rule].is_dealt_with = true;
    pthread_mutex_unlock(&watch->lock);
}

bool change_watch_has_event(struct change_watch *watch, size_t rule)
{
    pthread_mutex_lock(&watch->lock);
    read_events(watch);
    bool has_event = rule < watch->count && watch->sources[rule].has_event;
    pthread_mutex_unlock(&watch->lock);
    return has_event;
}

bool change_watch_is_due(struct change_watch *watch, size_t rule, const char *path)
{
    pthread_mutex_lock(&watch->lock);
    read_events(watch);
    const struct watched_source *source = rule < watch->count ? &watch->sources[rule] : NULL;
    bool is_due = !source || !source->is_dealt_with || source->has_event || source->is_unwatched ||
                  source->root != describe_root(path) ||
                  clock_monotonic() > source->listed_at + LONGEST_TRUST;
    pthread_mutex_unlock(&watch->lock);
    return is_due;
}

void change_watch_free(struct change_watch *watch)
{
    for (size_t i = 0; i < watch->count; i++)
        u64_map_free(&watch->sources[i].watches);
    free(watch->sources);
    io_close(&watch->events);
    *watch = CHANGE_WATCH_IDLE;
}
