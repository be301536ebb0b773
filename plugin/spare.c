#include "spare.h"

#include "common/io.h"
#include "common/trusted_path.h"
#include "record.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define SPARE "spare"
#define BYTES_FILE "bytes"
#define BYTES_FOR_JOBS (256.0 * KIB)
#define EMPTY_FILES 64

static int open_directory(const struct settings *settings, bool create)
{
    struct error ignored;
    AUTO_FREE char *path = record_path(settings, SPARE, "");
    return trusted_path_open(path, create, &ignored);
}

static int open_file(int directory, const char *name, int flags)
{
    return openat(directory, name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
}

bool spare_restore(const struct settings *settings, bool for_slurm)
{
    struct disk_level level = disk_level_read(settings);
    double bytes = for_slurm ? level.least[BYTES] : MIN(level.least[BYTES], BYTES_FOR_JOBS);
    if (disk_level_is_below(
            &level, (double[]){level.floor[BYTES] + bytes, level.floor[INODES] + EMPTY_FILES}))
        return false;
    AUTO_CLOSE int directory = open_directory(settings, true);
    AUTO_CLOSE int file = open_file(directory, BYTES_FILE, O_CREAT);
    fallocate(file, 0, 0, (off_t)bytes);
    for (int i = 0; i < EMPTY_FILES; i++) {
        AUTO_FREE char *name = text_format("%d", i);
        mknodat(directory, name, S_IFREG | 0600, 0);
    }
    return true;
}

void spare_release(const struct settings *settings)
{
    struct disk_level level = disk_level_read(settings);
    AUTO_CLOSE int directory = open_directory(settings, false);
    AUTO_CLOSE int file = open_file(directory, BYTES_FILE, 0);
    struct stat status;
    if (fstat(file, &status) < 0)
        return;
    if (level.free[BYTES] < (double)status.st_size / 2 && ftruncate(file, status.st_size / 2) < 0)
        return;
    /* The files go from the last, so the first that is found tells how many there are. */
    int keep = 0;
    for (int i = EMPTY_FILES - 1; i >= keep && level.free[INODES] < EMPTY_FILES / 4.0; i--) {
        AUTO_FREE char *name = text_format("%d", i);
        if (unlinkat(directory, name, 0) == 0 && keep == 0)
            keep = (i + 1) / 2;
    }
}
