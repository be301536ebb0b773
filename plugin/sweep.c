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
#define EPILOG_TIMEOUT 900
/* One directory at a time spares the disk, but a slow one is left to go on beside the next. */
#define CLEANUP_TIMEOUT 3.0

static bool is_orphan(const struct record *record, const struct settings *settings,
                      const struct stat *status)
{
    struct sysinfo system = {0};
    sysinfo(&system);
    time_t age = time(NULL) - status->st_mtime;
    AUTO_FREE char *running = record_find_running(settings, record->job_id);
    /* A record that is a moment old may still be waiting for its link. */
    return age > EPILOG_TIMEOUT || age > system.uptime ||
           (age > 1 && !text_equal(running, record->name));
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

static void sweep(const struct settings *settings, const char *records_dir,
                  const struct strings *names)
{
    for (size_t i = 0; i < names->count; i++) {
        struct record record;
        struct stat status;
        struct error ignored;
        if (record_open(&record, settings, records_dir, names->items[i], &ignored) == 0 &&
            flock(record.fd, LOCK_EX | LOCK_NB) == 0 && fstat(record.fd, &status) == 0 &&
            (text_equal(records_dir, RECORDS_KEPT) ? is_due : is_orphan)(&record, settings,
                                                                         &status))
            cleanup_start(&record, settings, clock_monotonic() + CLEANUP_TIMEOUT);
        record_close(&record);
    }
}

void sweep_start(const struct settings *settings)
{
    AUTO_FREE char *kept_path = record_path(settings, RECORDS_KEPT, "");
    AUTO_FREE char *active_path = record_path(settings, RECORDS_ACTIVE, "");
    AUTO_STRINGS struct strings kept = {0};
    AUTO_STRINGS struct strings active = {0};
    io_list_directory(kept_path, &kept);
    io_list_directory(active_path, &active);
    if (kept.count + active.count > 0 && background_fork("sstage-sweep", NULL, 0) == 0) {
        sweep(settings, RECORDS_KEPT, &kept);
        sweep(settings, RECORDS_ACTIVE, &active);
        _exit(EXIT_SUCCESS);
    }
}
