#include "job/retention/undeclared_eviction.h"

#include "cache/cache_dir.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "job/retention/retention.h"
#include "job/retention/undeclared.h"
#include "job/state/job_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

/* In the cache's directory, since the job's own may go: lines of "NAME TIME FILES BYTES". */
#define HISTORY "gave-way"
#define OLDER_HISTORY "gave-way.old"
#define LONGEST_HISTORY (128 * KIB)

struct failed_job {
    char *directory;
    struct undeclared note;
};

struct failed_jobs {
    struct failed_job *items; /* oldest first */
    size_t count;
};

static int by_age(const void *left, const void *right)
{
    uint64_t a = ((const struct failed_job *)left)->note.noted_at;
    uint64_t b = ((const struct failed_job *)right)->note.noted_at;
    return (a > b) - (a < b);
}

static int open_directory(const char *directory)
{
    return open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/*
 * `sstage recover` holds the journal's lock. So does an eviction, which also locks the directory,
 * and whose space is about to be free.
 */
static bool is_in_use(const char *directory)
{
    AUTO_CLOSE int fd = open_directory(directory);
    if (flock(fd, LOCK_SH | LOCK_NB) < 0)
        return false;
    AUTO_CLOSE int journal =
        openat(fd, JOB_JOURNAL, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return flock(journal, LOCK_SH | LOCK_NB) < 0;
}

static struct failed_jobs find_candidates(const char *cache_dir)
{
    struct failed_jobs found = {0};
    AUTO_STRINGS struct strings directories = {0};
    cache_dir_list_jobs(cache_dir, &directories);
    for (size_t i = 0; i < directories.count; i++) {
        const char *directory = directories.items[i];
        struct stat status;
        struct undeclared note;
        if (lstat(directory, &status) == 0 && S_ISDIR(status.st_mode) &&
            status.st_uid == getuid() && undeclared_read(directory, &note) &&
            !disk_usage_is_zero(note.to_gain) && !is_in_use(directory))
            *ARRAY_APPEND(found.items, found.count) =
                (struct failed_job){text_copy(directory), note};
    }
    if (found.items)
        qsort(found.items, found.count, sizeof(struct failed_job), by_age);
    return found;
}

static void candidates_free(struct failed_jobs *found)
{
    for (size_t i = 0; i < found->count; i++)
        free(found->items[i].directory);
    free(found->items);
}

void undeclared_eviction_usage(const char *cache_dir, struct buffer *lines)
{
    struct failed_jobs found = find_candidates(cache_dir);
    size_t step = MAX(1, howmany(found.count, SPACE_USAGE_LINES));
    for (size_t first = 0; first < found.count; first += step) {
        struct idle_group idle = {0};
        for (size_t i = first; i < MIN(first + step, found.count); i++)
            idle = (struct idle_group){found.items[i].note.noted_at,
                                       disk_usage_sum(idle.amount, found.items[i].note.to_gain)};
        buffer_add_format(lines, "%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", idle.last_use,
                          idle.amount.bytes, idle.amount.inodes);
    }
    candidates_free(&found);
}

static void remember(const char *cache_dir, const struct failed_job *candidate)
{
    AUTO_CLOSE int directory = open_directory(cache_dir);
    struct stat status;
    if (fstatat(directory, HISTORY, &status, 0) == 0 && (uint64_t)status.st_size > LONGEST_HISTORY)
        renameat(directory, HISTORY, directory, OLDER_HISTORY);
    AUTO_CLOSE int fd =
        openat(directory, HISTORY,
               O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    AUTO_FREE char *line =
        text_format("%s %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", path_name(candidate->directory),
                    (uint64_t)time(NULL), candidate->note.files, candidate->note.bytes);
    io_write(fd, line, strlen(line));
}

/* The journal has the last word, and the note goes last, so that the next eviction can go on. */
static void remove_undeclared(const char *cache_dir, const struct failed_job *candidate,
                              struct job *job)
{
    const struct journal *journal = &job->journal;
    struct error ignored;
    if (journal_field(journal, FIELD_KEEP) == KEEP_EVERYTHING) {
        undeclared_settle(job);
        return;
    }
    journal_set(&job->journal, FIELD_UNDECLARED_KEPT, false);
    undeclared_settle(job);
    remember(cache_dir, candidate);
    if (!retention_has_declared(&job->journal) && !retention_is_in_rescue_dir(job))
        job_file_remove_directory(job->identity.directory, &ignored);
}

/* Waits for another eviction of the same job, whose work then counts as ours. */
static bool evict_job(const char *cache_dir, const struct failed_job *candidate)
{
    AUTO_CLOSE int fd = open_directory(candidate->directory);
    TEMP_FAILURE_RETRY(flock(fd, LOCK_EX));
    struct undeclared note;
    if (!undeclared_read(candidate->directory, &note))
        return true;
    struct job job;
    struct error error;
    job_init(&job);
    /* Not job_file_open(), which would give this process the other job's umask. */
    bool opened = job_file_read(&job.identity, &job.plan, candidate->directory, &error) == 0 &&
                  job_file_open_journal(&job.identity, &job.journal, &error) == 0;
    if (opened)
        remove_undeclared(cache_dir, candidate, &job);
    job_free(&job);
    /* Otherwise every eviction would count on space that it cannot get. */
    if (!opened && error.kind != ERROR_TRANSIENT)
        unlinkat(fd, UNDECLARED_NOTE, 0);
    return opened;
}

void undeclared_eviction_run(const char *cache_dir, struct idle_group share)
{
    struct failed_jobs found = find_candidates(cache_dir);
    struct disk_usage freed = {0};
    for (size_t i = 0; i < found.count && found.items[i].note.noted_at <= share.last_use &&
                       !disk_usage_fits(share.amount, freed);
         i++)
        if (evict_job(cache_dir, &found.items[i]))
            freed = disk_usage_sum(freed, found.items[i].note.to_gain);
    candidates_free(&found);
}

static bool tell_from(const char *cache_dir, const char *history, const char *job)
{
    AUTO_FREE char *path = path_join(cache_dir, history);
    AUTO_BUFFER struct buffer text = {0};
    AUTO_STRINGS struct strings lines = {0};
    struct error ignored;
    io_read_regular_file(path, MIB, &text, &ignored);
    strings_split(&lines, buffer_text(&text), "\n");
    bool any = false;
    for (size_t i = 0; i < lines.count; i++) {
        char *rest = lines.items[i];
        const char *name = strsep(&rest, " ");
        uint64_t when;
        uint64_t files;
        uint64_t bytes;
        /* strchr() also finds the end of the name. */
        if (!text_starts(name, job) || !strchr("._", name[strlen(job)]) ||
            !text_to_number(strsep(&rest, " "), &when) ||
            !text_to_number(strsep(&rest, " "), &files) || !text_to_number(rest, &bytes))
            continue;
        message("%s: the space was needed at %s, so what no rule declared was removed: %s, %s",
                name, units_date((double)when).text, units_files(files).text,
                units_size(bytes).text);
        any = true;
    }
    return any;
}

bool undeclared_eviction_tell(const char *cache_dir, const char *job)
{
    bool any = tell_from(cache_dir, OLDER_HISTORY, job);
    return tell_from(cache_dir, HISTORY, job) || any;
}
