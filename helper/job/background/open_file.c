#include "job/background/open_file.h"

#include "common/clock.h"
#include "common/io.h"
#include "fs/digest.h"
#include "fs/log_file.h"
#include "job/changes/baseline.h"
#include "job/changes/removed_files.h"
#include "job/changes/write_watch.h"
#include "job/snapshot/snapshot.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

/* A text file that is written in one go is closed sooner. */
#define AGE_OF_TEXT 2.0
/* And so is a checkpoint. */
#define AGE_OF_BINARY 300.0
/* A table or a database that is open for longer is being kept so, and is no part of a save. */
#define SAVE_OF_TEXT 5.0

static double age_of(const struct job *job, const char *path)
{
    struct statx status;
    bool is_known =
        statx(AT_FDCWD, path, 0, STATX_BTIME, &status) == 0 && (status.stx_mask & STATX_BTIME);
    return clock_wall() - (is_known
                               ? clock_seconds((struct timespec){status.stx_btime.tv_sec,
                                                                 status.stx_btime.tv_nsec})
                               : (double)journal_field(&job->journal, FIELD_SCRIPT_STARTED) / 1e9);
}

/* Whether it has only become longer since we last asked. */
static bool has_only_grown(struct snapshots *snapshots, const struct entry *entry, uint64_t key)
{
    pthread_mutex_lock(&snapshots->lock);
    uint64_t size = u64_map_get(&snapshots->open_files, key);
    uint64_t digest = u64_map_get(&snapshots->open_files, ~key);
    pthread_mutex_unlock(&snapshots->lock);
    if (size == entry->size)
        return false;
    if (size > 0 && size < entry->size && digest_of(entry->source, false, size) == digest)
        return true;
    digest = digest_of(entry->source, false, entry->size);
    pthread_mutex_lock(&snapshots->lock);
    u64_map_put(&snapshots->open_files, key, entry->size);
    u64_map_put(&snapshots->open_files, ~key, digest);
    pthread_mutex_unlock(&snapshots->lock);
    return false;
}

/* Since we first saw it so, with no closing in between. */
static double time_open(struct job *job, const struct entry *entry)
{
    struct snapshots *snapshots = job->tracking.snapshots;
    uint64_t opening[] = {entry->status.st_ino,
                          write_watch_last_closed(&job->journal, &entry->status)};
    uint64_t key = text_hash(opening, sizeof(opening), baseline_path_hash(entry->source));
    uint64_t now = clock_nanoseconds();
    pthread_mutex_lock(&snapshots->lock);
    uint64_t since = u64_map_get(&snapshots->open_files, key) ?: now;
    u64_map_put(&snapshots->open_files, key, since);
    pthread_mutex_unlock(&snapshots->lock);
    return (double)(now - MIN(since, now)) / 1e9;
}

static bool is_database(const char *path)
{
    static const char SQLITE[] = "SQLite format 3";
    char start[sizeof(SQLITE)];
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return removal_database_length(path) > 0 ||
           (io_read_at(fd, start, sizeof(start), 0) == sizeof(start) &&
            memcmp(start, SQLITE, sizeof(start)) == 0);
}

static enum open_file judge_content(struct job *job, const struct entry *entry, uint64_t key)
{
    const struct baseline *baseline = baselines_find(job->tracking.baselines, key);
    bool has_copy = baseline ? !(baseline->flags & BASELINE_REMOVED) && baseline->size > 0
                             : journal_get(&job->journal, TABLE_KNOWN, key);
    double age = age_of(job, entry->source);
    /* The script may have begun its log anew. Any other file must have grown from its copy. */
    if (has_copy)
        return (age > AGE_OF_TEXT && log_file_has_name_of_one(entry->source) &&
                log_file_seems_one(entry->source)) ||
                       (baseline && baseline_is_prefix(baseline, entry))
                   ? OPEN_LOG
                   : OPEN_UNFINISHED;
    if (age < AGE_OF_TEXT)
        return OPEN_UNFINISHED;
    if (entry->size == 0)
        return OPEN_IDLE;
    return log_file_seems_one(entry->source) ||
                   (age > AGE_OF_BINARY && has_only_grown(job->tracking.snapshots, entry, key))
               ? OPEN_LOG
               : OPEN_UNFINISHED;
}

enum open_file open_file_judge(struct job *job, const struct entry *entry, uint64_t key)
{
    enum open_file kind = judge_content(job, entry, key);
    if (kind != OPEN_UNFINISHED)
        return kind;
    bool is_seldom_closed =
        entry->size > 0 && (log_file_is_text(entry->source) || is_database(entry->source));
    return time_open(job, entry) > (is_seldom_closed ? SAVE_OF_TEXT : AGE_OF_BINARY)
               ? OPEN_LASTING
               : OPEN_UNFINISHED;
}
