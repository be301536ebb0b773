#include "sweep.h"

#include "background.h"
#include "cleanup.h"
#include "common/clock.h"
#include "common/io.h"

#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

/* An epilog that has not come this long after the job's agent ended will not come. */
#define EPILOG_PATIENCE 900
/* One directory at a time spares the disk, but a slow one is left to go on beside the next. */
#define JANITOR_PATIENCE 3.0

static bool is_orphan(const struct record *record, const struct settings *settings,
                      const struct stat *status)
{
    struct sysinfo system = {0};
    sysinfo(&system);
    time_t unattended = time(NULL) - status->st_mtime;
    AUTO_FREE char *running = record_find_running(settings, record->job_id);
    /* A record that is a moment old may still be waiting for its link. */
    return unattended > EPILOG_PATIENCE || unattended > system.uptime ||
           (unattended > 1 && !text_equal(running, record->name));
}

/* Kept outputs have expired, or their user has been at work on them since we last looked. */
static bool is_due(const struct record *record, const struct settings *settings,
                   const struct stat *status)
{
    AUTO_FREE char *path = record_job_directory(settings, record->name);
    struct stat directory;
    return status->st_mtime <= time(NULL) || lstat(path, &directory) < 0 ||
           clock_seconds(directory.st_ctim) > clock_seconds(status->st_ctim);
}

static void sweep(const struct settings *settings, const char *cache_dir,
                  const struct strings *names)
{
    for (size_t i = 0; i < names->count; i++) {
        struct record record;
        struct stat status;
        struct error ignored;
        if (record_open(&record, settings, cache_dir, names->items[i], &ignored) == 0 &&
            flock(record.fd, LOCK_EX | LOCK_NB) == 0 && fstat(record.fd, &status) == 0 &&
            (text_equal(cache_dir, RECORDS_KEPT) ? is_due : is_orphan)(&record, settings, &status))
            cleanup_start(&record, settings, clock_monotonic() + JANITOR_PATIENCE);
        record_close(&record);
    }
}

void sweep_start(const struct settings *settings)
{
    AUTO_FREE char *kept_shelf = record_path(settings, RECORDS_KEPT, "");
    AUTO_FREE char *active_shelf = record_path(settings, RECORDS_ACTIVE, "");
    AUTO_STRINGS struct strings kept = {0};
    AUTO_STRINGS struct strings active = {0};
    io_list_directory(kept_shelf, &kept);
    io_list_directory(active_shelf, &active);
    if (kept.count + active.count > 0 && background_fork("sstage-sweep", NULL, 0) == 0) {
        sweep(settings, RECORDS_KEPT, &kept);
        sweep(settings, RECORDS_ACTIVE, &active);
        _exit(EXIT_SUCCESS);
    }
}
