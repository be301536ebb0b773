#include "disk_level.h"

#include "common/clock.h"
#include "common/slurm/slurm_config.h"
#include "common/space/space_manager.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define PLENTY 1e18
#define MOST_INODES_SPARED 0.05

/* Whatever min-free= says, Slurm gets this much, or this share of a tiny file system. */
#define LARGEST_LEAST_SHARE (1.0 / 32)
static const double LEAST[] = {16 * MIB, 64};
static const double HIGHEST_FLOOR[] = {4 * GIB, 100000};

static void set(struct disk_level *level, enum resource kind, double total, double free,
                double min_free)
{
    level->free[kind] = total > 0 ? free : PLENTY;
    level->least[kind] = MIN(LEAST[kind], total * LARGEST_LEAST_SHARE);
    level->floor[kind] = MIN(MAX(min_free / 2, level->least[kind]), HIGHEST_FLOOR[kind]);
    level->low_water[kind] = MAX(min_free, level->floor[kind]);
}

struct disk_level disk_level_read(const struct settings *settings)
{
    struct disk_level level = {clock_wall()};
    struct statvfs disk;
    if (statvfs(settings->text[SETTING_SCRATCH], &disk) < 0)
        disk = (struct statvfs){0};
    uint64_t total = disk.f_blocks * disk.f_frsize;
    double min_free = (double)units_share_of(settings->min_free, total);
    set(&level, BYTES, (double)total, (double)(disk.f_bavail * disk.f_frsize), min_free);
    set(&level, INODES, (double)disk.f_files, (double)disk.f_favail,
        (double)disk.f_files * MIN(min_free / (double)MAX(total, 1), MOST_INODES_SPARED));
    level.low_water[BYTES] =
        MAX(level.low_water[BYTES], (double)space_manager_low_water(settings, total));
    return level;
}

bool disk_level_is_below(const struct disk_level *level, const double *limits)
{
    return level->free[BYTES] < limits[BYTES] || level->free[INODES] < limits[INODES];
}

/* A path that holds %n or %h, or does not exist yet, is judged by a directory above it. */
static bool is_on(dev_t device, const char *key, const char *fallback)
{
    AUTO_FREE char *path = slurm_config_value(key) ?: text_copy(fallback);
    struct stat status;
    while (stat(path, &status) < 0) {
        char *slash = strrchr(path, '/');
        if (!slash || text_equal(path, "/"))
            return false;
        slash[slash == path] = '\0';
    }
    return status.st_dev == device;
}

bool disk_level_affects_slurm(const struct settings *settings)
{
    struct stat scratch;
    return stat(settings->text[SETTING_SCRATCH], &scratch) == 0 &&
           (is_on(scratch.st_dev, "SlurmdSpoolDir", "/var/spool/slurmd") ||
            is_on(scratch.st_dev, "SlurmdPidFile", "/var/run/slurmd.pid") ||
            is_on(scratch.st_dev, "SlurmdLogFile", ""));
}
