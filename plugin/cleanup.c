#include "cleanup.h"

#include "as_user.h"
#include "background.h"
#include "comment.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/plugin_protocol.h"
#include "common/slurm/slurm_command.h"
#include "common/space/kept_protocol.h"
#include "kept.h"
#include "space.h"
#include "system_log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define TIDY_TIMEOUT 3600.0
/* A tidy that failed is left alone for this many times as long as it took. */
#define BACK_OFF_FACTOR 24
#define CONTROLLER_TIMEOUT 12.0
/* Outputs that `sstage recover` waits for are looked at again after this long. */
#define RESPITE_SECONDS 600

/* No sweep cleans up a record that is dated in the future. */
static int set_date(const struct record *record, time_t when)
{
    struct timespec date = {when, 0};
    return futimens(record->fd, (struct timespec[]){date, date});
}

/* Whether the user's `sstage recover` is in the queue, or the controller does not say. */
static bool is_awaited(const struct record *record)
{
    AUTO_FREE char *user = text_format("--user=%u", record->uid);
    AUTO_FREE char *names =
        text_format("--name=" RECOVERY_JOB_PREFIX "%s," RECOVERY_JOB_PREFIX "%.*s", record->id,
                    (int)strcspn(record->id, "_"), record->id);
    AUTO_SLURM_TABLE struct slurm_table jobs = {0};
    struct error ignored;
    return slurm_table_read(&jobs, (const char *[]){"squeue", "--all", user, names, NULL}, "JobID",
                            clock_monotonic() + CONTROLLER_TIMEOUT, &ignored) < 0 ||
           jobs.count > 0;
}

/* Returns the job's final token, if there is a new one. */
static char *tidy(const struct record *record, const struct settings *settings)
{
    AUTO_FREE char *path = record_path(settings, record->records_dir, record->name);
    AUTO_FREE char *kept_path = record_path(settings, RECORDS_KEPT, record->name);
    struct stat status;
    /* The lock waits for the job's monitor. Whoever had it before may have done our work. */
    if (flock(record->fd, LOCK_EX) < 0 || stat(path, &status) < 0)
        return NULL;
    time_t now = time(NULL);
    bool was_kept = text_equal(path, kept_path);
    time_t expiry = was_kept ? status.st_mtime : now + (time_t)record->keep_seconds + 1;
    if (expiry <= now && is_awaited(record)) {
        system_log(record, "kept outputs stay, since sstage recover may be waiting for them");
        expiry = time(NULL) + (time_t)MIN(record->keep_seconds + 1, RESPITE_SECONDS);
    }
    bool expired = expiry <= now;
    record_end_running(record, settings);
    as_user_unmount(record, settings);

    char *token = NULL;
    struct user_command user_command = {"tidy", expired ? TIDY_EXPIRED : NULL, NULL,
                                        clock_monotonic() + TIDY_TIMEOUT};
    if (as_user_run(record, settings, &user_command, &token) == EXIT_TIDY_KEPT) {
        if (set_date(record, expiry) == 0)
            rename(path, kept_path);
        if (was_kept)
            text_replace(&token, NULL);
    } else if (record_remove_if_empty(settings, record->records_dir, record->name)) {
        kept_forget(record);
        if (expired)
            system_log(record, "kept outputs expired and were removed");
    } else if (!was_kept || expired) {
        time_t taken = (time_t)(clock_monotonic() - (user_command.deadline - TIDY_TIMEOUT));
        if (taken > 0)
            set_date(record, time(NULL) + taken * BACK_OFF_FACTOR);
    }
    return token;
}

static _Noreturn void clean_up(struct record *record, const struct settings *settings, int done_fd)
{
    /* A token that the monitor saves after this is only filed once more. */
    AUTO_BUFFER struct buffer shown = {0};
    record_read_runtime_file(record, RUNTIME_FILE_TOKEN, &shown);
    AUTO_FREE char *token = tidy(record, settings);
    io_close(&record->fd);
    if (token)
        system_log(record, token);
    close(done_fd);
    if (token && !text_equal(token, buffer_text(&shown)))
        comment_update_final(record, settings->audit, token);
    space_trim_after(record, settings);
    _exit(EXIT_SUCCESS);
}

void cleanup_start(struct record *record, const struct settings *settings, double deadline)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    int keep[] = {ends[1], record->fd};
    if (background_fork("sstage-janitor", keep, COUNT_OF(keep)) == 0) {
        record->fd = keep[1];
        clean_up(record, settings, keep[0]);
    }
    close(ends[1]);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, clock_poll_timeout(deadline)));
    close(ends[0]);
}
