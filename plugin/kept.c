#include "kept.h"

#include "as_user.h"
#include "background.h"
#include "comment.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/plugin_protocol.h"
#include "common/space/kept_protocol.h"
#include "common/space/reservation.h"
#include "system_log.h"

#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* The helper itself gives up much sooner on a destination that hangs. */
#define MOVE_TIMEOUT 86400.0
#define RETRY_SECONDS 300
#define MOST_MOVES_PER_USER 4
#define LARGEST_JOB (RESERVATION_LARGEST / 64) /* so that no sum overflows */

struct kept_job {
    char *name;
    uid_t uid;
    time_t ended;
    struct disk_usage amount;
    enum {
        MOVE_POSSIBLE,
        MOVE_RUNNING,
        MOVE_SLOW, /* it goes on, but nobody waits for it */
        MOVE_FAILED,
    } state;
};

static void find_state(struct kept_job *job, const struct record *record,
                       const struct settings *settings)
{
    AUTO_FREE char *mark = text_format(MOVE_MARK_FORMAT, job->name);
    struct stat status;
    if (lstat(mark, &status) < 0)
        return;
    /* In either direction, since the clock may have been set back. */
    double age = clock_wall() - clock_seconds(status.st_mtim);
    age = MAX(age, -age);
    if (flock(record->fd, LOCK_SH | LOCK_NB) < 0)
        job->state = age < settings->stall_seconds ? MOVE_RUNNING : MOVE_SLOW;
    else if (age < RETRY_SECONDS)
        job->state = MOVE_FAILED;
}

void kept_add(struct kept_jobs *jobs, const struct settings *settings, const struct strings *names,
              const char *owner, const char *lines)
{
    AUTO_STRINGS struct strings words = {0};
    strings_split(&words, lines, " \n");
    for (size_t i = 0; i + 3 <= words.count && i / 3 < names->count; i += 3) {
        struct record record = RECORD_EMPTY;
        struct disk_usage amount;
        struct stat status;
        struct error ignored;
        uint64_t uid;
        if (strings_contain(names, words.items[i]) && text_to_number(owner, &uid) &&
            text_to_number(words.items[i + 1], &amount.bytes) &&
            text_to_number(words.items[i + 2], &amount.inodes) &&
            record_open(&record, settings, RECORDS_KEPT, words.items[i], &ignored) == 0 &&
            record.uid == uid && fstat(record.fd, &status) == 0) {
            struct kept_job *job = ARRAY_APPEND(jobs->items, jobs->count);
            *job = (struct kept_job){
                text_copy(record.name), record.uid, status.st_mtime - (time_t)record.keep_seconds,
                disk_usage_least(amount, (struct disk_usage){LARGEST_JOB, LARGEST_JOB})};
            find_state(job, &record, settings);
        }
        record_close(&record);
    }
}

void kept_forget(const struct record *record)
{
    AUTO_FREE char *mark = text_format(MOVE_MARK_FORMAT, record->name);
    unlink(mark);
}

static void move(struct record *record, const struct settings *settings)
{
    AUTO_FREE char *token = NULL;
    int status = as_user_run(
        record, settings,
        &(struct user_command){"tidy", TIDY_MOVE, NULL, clock_monotonic() + MOVE_TIMEOUT}, &token);
    if (record_remove_if_empty(settings, RECORDS_KEPT, record->name)) {
        kept_forget(record);
    } else {
        record_save_runtime_file(record, MOVE_MARK_KIND, "", 0);
        if (status != EXIT_TIDY_KEPT)
            system_log(record, "kept outputs could not move, and stay on the node");
    }
    io_close(&record->fd);
    if (token) {
        system_log(record, token);
        comment_update_final(record, settings->audit, token);
    }
}

/* Whoever has the record's lock has started the move, or is about to let go. */
static void start_move(const char *name, const struct settings *settings,
                       void (*then)(const struct settings *settings))
{
    struct record record;
    struct error ignored;
    if (record_open(&record, settings, RECORDS_KEPT, name, &ignored) == 0 &&
        flock(record.fd, LOCK_EX | LOCK_NB) == 0) {
        record_save_runtime_file(&record, MOVE_MARK_KIND, "", 0);
        if (background_fork("sstage-mover", &record.fd, 1) == 0) {
            move(&record, settings);
            then(settings);
            _exit(EXIT_SUCCESS);
        }
    }
    record_close(&record);
}

static int oldest_first(const void *left, const void *right)
{
    const struct kept_job *a = left;
    const struct kept_job *b = right;
    return a->ended != b->ended ? (a->ended > b->ended) - (a->ended < b->ended)
                                : strverscmp(a->name, b->name);
}

/* Counts the user's moves. A slow one suggests that those behind it will not come soon either. */
static size_t count_moves(const struct kept_jobs *jobs, uid_t uid, bool *any_slow)
{
    size_t moves = 0;
    for (const struct kept_job *job = jobs->items; job < jobs->items + jobs->count; job++) {
        moves += job->uid == uid && (job->state == MOVE_RUNNING || job->state == MOVE_SLOW);
        *any_slow |= job->uid == uid && job->state == MOVE_SLOW;
    }
    return moves;
}

struct disk_usage kept_move(struct kept_jobs *jobs, const struct settings *settings,
                            struct disk_usage lack, void (*then)(const struct settings *settings))
{
    struct disk_usage total = {0};
    if (jobs->items)
        qsort(jobs->items, jobs->count, sizeof(struct kept_job), oldest_first);
    for (size_t i = 0; jobs->items && i < jobs->count; i++) {
        struct kept_job *job = &jobs->items[i];
        bool any_slow = false;
        bool may_start = count_moves(jobs, job->uid, &any_slow) < MOST_MOVES_PER_USER;
        if (job->state == MOVE_POSSIBLE && may_start && !disk_usage_fits(lack, total)) {
            start_move(job->name, settings, then);
            job->state = MOVE_RUNNING;
        }
        if (job->state == MOVE_RUNNING || (job->state == MOVE_POSSIBLE && (may_start || !any_slow)))
            total = disk_usage_sum(total, job->amount);
        text_replace(&job->name, NULL);
    }
    free(jobs->items);
    return total;
}
