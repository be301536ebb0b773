#include "cache/disk_watcher.h"

#include "common/clock.h"
#include "common/space/space_manager.h"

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
static double look(void *context)
{
    struct disk_watcher *watcher = context;
    struct gauge now = read_gauge(watcher);
    double expected = add_loss(watcher->expected, now.time - watcher->last.time,
                               watcher->last.free - now.free, watcher->foresight);
    watcher->expected = expected;
    watcher->last = now;
    if (now.headroom >= expected) {
        watcher->timeout = 0;
    } else if (now.time >= watcher->at_last_ask.time + watcher->timeout ||
               now.free < watcher->at_last_ask.free / 2) {
        watcher->trim(watcher->context, (uint64_t)(MARGIN * expected));
        struct gauge after = read_gauge(watcher);
        watcher->last = watcher->at_last_ask = after;
        watcher->foresight = FORESIGHT + MARGIN * (after.time - now.time);
        watcher->timeout =
            after.free > now.free ? 0 : MIN(FRUITLESS_PAUSE, 2 * watcher->timeout + SHORTEST_PAUSE);
    }
    return clock_monotonic() +
           MIN(MAX((now.headroom - expected) / FASTEST_WRITER, SHORTEST_PAUSE), LONGEST_PAUSE);
}

void disk_watcher_start(struct disk_watcher *watcher)
{
    watcher->last = read_gauge(watcher);
    watcher->foresight = FORESIGHT;
    watcher->alarm = (struct alarm){look, watcher};
    alarm_ring(&watcher->alarm);
}

void disk_watcher_stop(struct disk_watcher *watcher)
{
    alarm_stop(&watcher->alarm);
}
