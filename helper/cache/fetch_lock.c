/*
 * Each is a byte-range lock in the cache's file `locks`, at an offset that the entry's hash gives.
 * Its length is its holder's slot number. The file holds each slot's time of last progress.
 */
#include "cache/fetch_lock.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/lock.h"
#include "common/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* They fit one block. Processes that share a slot are waited for as long as either works. */
#define SLOTS 511
#define PLACE_SIZE (SLOTS + 1)
#define PROGRESS_INTERVAL 1.0
#define MOST_TAKEOVERS 64

static uint64_t own_slot(void)
{
    return (uint64_t)getpid() % SLOTS + 1;
}

static int open_lock_file(const char *cache_dir)
{
    AUTO_FREE char *path = path_join(cache_dir, "locks");
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

void fetch_lock_show_progress(const char *cache_dir)
{
    static _Atomic double shown_at;
    double now = clock_monotonic();
    if (now < shown_at + PROGRESS_INTERVAL)
        return;
    AUTO_CLOSE int fd = open_lock_file(cache_dir);
    io_write_at(fd, &now, sizeof(now), own_slot() * sizeof(now));
    shown_at = now;
}

static bool has_stopped(int fd, uint64_t slot, double timeout)
{
    double progress;
    return slot > 0 &&
           io_read_at(fd, &progress, sizeof(progress), slot * sizeof(progress)) ==
               sizeof(progress) &&
           clock_monotonic() > progress + PROGRESS_INTERVAL + timeout;
}

/* Behind a holder that has stopped, the others meet at a further place, so one takes over. */
int fetch_lock_take(const char *cache_dir, const char *entry, double timeout)
{
    int fd = open_lock_file(cache_dir);
    /* Where locks do not work, fetching twice is the worst that can happen. */
    if (fd < 0)
        return open("/dev/null", O_RDONLY | O_CLOEXEC);
    fetch_lock_show_progress(cache_dir);
    for (uint64_t takeovers = 0; takeovers < MOST_TAKEOVERS; takeovers++) {
        uint64_t place = text_hash(entry, strlen(entry), takeovers) / 4 / PLACE_SIZE * PLACE_SIZE;
        if (lock_take(fd, place, own_slot()) || errno != EAGAIN)
            break;
        if (!has_stopped(fd, lock_find(fd, place, 1), timeout)) {
            close(fd);
            return -1;
        }
    }
    return fd;
}
