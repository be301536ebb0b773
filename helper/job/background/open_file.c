#include "job/background/open_file.h"

#include "common/clock.h"
#include "fs/digest.h"
#include "fs/log_file.h"
#include "job/changes/baseline.h"
#include "job/snapshot/snapshot.h"

#include <fcntl.h>

/* A text file that is written in one go is closed sooner. */
#define AGE_OF_TEXT 2.0
/* And so is a checkpoint. */
#define AGE_OF_BINARY 300.0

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

enum open_file open_file_judge(struct job *job, const struct entry *entry, uint64_t key)
{
    const struct baseline *baseline = baselines_find(job->tracking.baselines, key);
    bool has_copy = baseline ? !(baseline->flags & BASELINE_REMOVED) && baseline->size > 0
                             : journal_get(&job->journal, TABLE_KNOWN, key);
    if (has_copy && baseline && baseline_is_prefix(baseline, entry))
        return OPEN_LOG;
    /* The script has begun its log anew, or a file that it is going to finish. */
    double age = age_of(job, entry->source);
    if (has_copy)
        return age > AGE_OF_TEXT && log_file_seems_one(entry->source) &&
                       log_file_has_name_of_one(entry->source)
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
