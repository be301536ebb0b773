#include "cache/disk_watcher.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/space/space_manager.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>

/* We look often enough for a script that writes this fast. */
#define FASTEST_WRITER (4.0 * (double)GIB)
#define SHORTEST_PAUSE 0.02
#define LONGEST_PAUSE 1.0
#define FRUITLESS_PAUSE 5.0
/* Space is kept free for this many seconds of writing, and for the time that an eviction takes. */
#define FORESIGHT 5.0
#define MARGIN 2

static struct gauge read_gauge(const struct disk_watcher *watcher)
{
    struct statvfs disk;
    if (statvfs(watcher->directory, &disk) < 0 || disk.f_blocks == 0)
        return (struct gauge){clock_monotonic(), .headroom = FASTEST_WRITER};
    double bytes = (double)(disk.f_bavail * disk.f_frsize);
    double low_water =
        (double)space_manager_low_water(watcher->settings, disk.f_blocks * disk.f_frsize);
    bool lacks_inodes = disk.f_files > 0 && disk.f_favail < disk.f_files / 100;
    return (struct gauge){clock_monotonic(), bytes, lacks_inodes ? -1 : bytes - low_water};
}

static double add_loss(double lately_lost, double seconds, double bytes, double foresight)
{
    return MAX(lately_lost * foresight / (foresight + seconds) + bytes, 0);
}

double disk_watcher_add_loss(double lately_lost, double seconds, double bytes)
{
    return add_loss(lately_lost, seconds, bytes, FORESIGHT);
}

/*
 * `expected` is what the disk has lately lost, fading over the foresight. A short burst therefore
 * costs the cache little, however fast it was.
 *
 * With nothing left to evict, asking at every look would only keep root busy. But entries become
 * idle meanwhile, so we do ask whenever half of what was free has gone.
 */
static void *keep_watch(void *context)
{
    const struct disk_watcher *watcher = context;
    struct pollfd stop = {watcher->stop, POLLIN, 0};
    struct gauge last = watcher->first;
    struct gauge at_last_ask = {0};
    double foresight = FORESIGHT;
    double expected = 0;
    double timeout = 0;
    for (double pause = 0; poll(&stop, 1, (int)(pause * 1000)) <= 0;) {
        struct gauge now = read_gauge(watcher);
        expected = add_loss(expected, now.time - last.time, last.free - now.free, foresight);
        last = now;
        pause = MIN(MAX((now.headroom - expected) / FASTEST_WRITER, SHORTEST_PAUSE), LONGEST_PAUSE);
        if (now.headroom >= expected) {
            timeout = 0;
        } else if (now.time >= at_last_ask.time + timeout || now.free < at_last_ask.free / 2) {
            watcher->trim(watcher->context, (uint64_t)(MARGIN * expected));
            last = at_last_ask = read_gauge(watcher);
            foresight = FORESIGHT + MARGIN * (last.time - now.time);
            timeout = last.free > now.free ? 0 : MIN(FRUITLESS_PAUSE, 2 * timeout + SHORTEST_PAUSE);
        }
    }
    return NULL;
}

void disk_watcher_start(struct disk_watcher *watcher)
{
    watcher->first = read_gauge(watcher);
    watcher->stop = eventfd(0, EFD_CLOEXEC);
    if (watcher->stop >= 0 && pthread_create(&watcher->thread, NULL, keep_watch, watcher) != 0)
        io_close(&watcher->stop);
}

void disk_watcher_stop(struct disk_watcher *watcher)
{
    if (watcher->stop < 0)
        return;
    eventfd_write(watcher->stop, 1);
    pthread_join(watcher->thread, NULL);
    io_close(&watcher->stop);
}
