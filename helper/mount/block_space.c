#include "mount/block_space.h"

#include "cache/disk_watcher.h"
#include "common/clock.h"
#include "common/space/space_manager.h"

#include <unistd.h>

/* This share of the usable disk, up to a size, is left for the script's sudden writes. */
#define MARGIN_SHARE 4
#define LARGEST_MARGIN (4 * GIB)
#define LARGEST_INODE_MARGIN 100000
#define LARGEST_STEP (256 * MIB)
#define INODE_STEP 4096
#define SHORTEST_PAUSE 0.02
#define ALLOWANCE_SECONDS 0.25

struct level {
    struct disk_usage headroom; /* above the level at which idle entries are evicted */
    struct disk_usage margin;
};

static struct level read_level(struct block_space *space)
{
    struct statvfs disk;
    if (statvfs(space->cache_dir, &disk) < 0)
        return (struct level){0};
    struct disk_usage total = {disk.f_blocks * disk.f_frsize, disk.f_files ?: UINT32_MAX};
    struct disk_usage free = {disk.f_bavail * disk.f_frsize,
                              disk.f_files ? disk.f_favail : UINT32_MAX};
    struct disk_usage floor = {space_manager_low_water(space->settings, total.bytes),
                               space_manager_min_free(space->settings, &disk).inodes};
    struct disk_usage usable = disk_usage_excess(total, floor);
    double now = clock_monotonic();
    space->lately_lost = disk_watcher_add_loss(space->lately_lost, now - space->looked_at,
                                               space->free - (double)free.bytes);
    space->looked_at = now;
    space->free = (double)free.bytes;
    return (struct level){disk_usage_excess(free, floor),
                          {MIN(usable.bytes / MARGIN_SHARE, LARGEST_MARGIN),
                           MIN(usable.inodes / MARGIN_SHARE, LARGEST_INODE_MARGIN)}};
}

/* Whoever watches the disk evicts once it has lately lost more than its headroom. */
static uint64_t growth_without_alarm(const struct block_space *space, uint64_t headroom)
{
    return (uint64_t)MAX(((double)headroom - 2 * space->lately_lost) / 3, 0);
}

static void renew_allowance(struct block_space *space, uint64_t bytes, uint64_t held)
{
    struct level level = read_level(space);
    uint64_t below_limit = space->limit - MIN(space->limit, held);
    if (bytes <= below_limit && level.headroom.bytes < level.margin.bytes + bytes &&
        access(space->oldest_entry, F_OK) == 0) {
        space->ask((struct disk_usage){0}, 0, level.margin.bytes + level.margin.bytes / 4);
        level = read_level(space);
    }
    space->is_short = !disk_usage_fits(level.margin, level.headroom);
    struct disk_usage wanted =
        disk_usage_least(disk_usage_excess(level.headroom, level.margin),
                         (struct disk_usage){MIN(MIN(below_limit, LARGEST_STEP),
                                                 growth_without_alarm(space, level.headroom.bytes)),
                                             INODE_STEP});
    if (!disk_usage_fits((struct disk_usage){bytes, 1}, wanted))
        wanted = (struct disk_usage){0};
    bool asks = wanted.bytes > 0 || space->allowance.bytes > 0 || space->added > 0;
    space->allowance =
        asks && space->ask(wanted, space->added, 0) ? wanted : (struct disk_usage){0};
    space->added = 0;
}

enum space_verdict block_space_take(struct block_space *space, uint64_t bytes, uint64_t held)
{
    struct disk_usage amount = {bytes, 1};
    pthread_mutex_lock(&space->lock);
    double age = clock_monotonic() - space->looked_at;
    if (age > ALLOWANCE_SECONDS ||
        (!disk_usage_fits(amount, space->allowance) && (space->added > 0 || age > SHORTEST_PAUSE)))
        renew_allowance(space, bytes, held);
    bool grows = disk_usage_fits(amount, space->allowance) && held + bytes <= space->limit;
    if (grows) {
        space->allowance = disk_usage_excess(space->allowance, amount);
        space->added += bytes;
    }
    enum space_verdict verdict = grows             ? SPACE_GROW
                                 : space->is_short ? SPACE_SHRINK
                                                   : SPACE_REPLACE;
    pthread_mutex_unlock(&space->lock);
    return verdict;
}

void block_space_rest(struct block_space *space)
{
    pthread_mutex_lock(&space->lock);
    if (clock_monotonic() - space->looked_at > ALLOWANCE_SECONDS &&
        (space->allowance.bytes > 0 || space->added > 0)) {
        space->ask((struct disk_usage){0}, space->added, 0);
        space->allowance = (struct disk_usage){0};
        space->added = 0;
    }
    pthread_mutex_unlock(&space->lock);
}
