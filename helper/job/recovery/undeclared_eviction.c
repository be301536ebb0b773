#include "job/recovery/undeclared_eviction.h"

#include "cache/cache_dir.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "job/state/job_file.h"
#include "job/recovery/resume.h"
#include "job/recovery/retention.h"
#include "job/recovery/undeclared.h"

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

struct candidate {
    char *directory;
    struct undeclared note;
};

struct candidates {
    struct candidate *items; /* oldest first */
    size_t count;
};

static int by_age(const void *left, const void *right)
{
    uint64_t a = ((const struct candidate *)left)->note.noted_at;
    uint64_t b = ((const struct candidate *)right)->note.noted_at;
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

static struct candidates find_candidates(const char *shelf)
{
    struct candidates found = {0};
    AUTO_STRINGS struct strings directories = {0};
    shelf_list_jobs(shelf, &directories);
    for (size_t i = 0; i < directories.count; i++) {
        const char *directory = directories.items[i];
        struct stat status;
        struct undeclared note;
        if (lstat(directory, &status) == 0 && S_ISDIR(status.st_mode) &&
            status.st_uid == getuid() && undeclared_read(directory, &note) &&
            !amount_is_zero(note.to_gain) && !is_in_use(directory))
            *ARRAY_APPEND(found.items, found.count) =
                (struct candidate){text_copy(directory), note};
    }
    if (found.items)
        qsort(found.items, found.count, sizeof(struct candidate), by_age);
    return found;
}

static void candidates_free(struct candidates *found)
{
    for (size_t i = 0; i < found->count; i++)
        free(found->items[i].directory);
    free(found->items);
}

void eviction_survey(const char *shelf, struct buffer *lines)
{
    struct candidates found = find_candidates(shelf);
    size_t step = MAX(1, howmany(found.count, ROOM_SURVEY_LINES));
    for (size_t first = 0; first < found.count; first += step) {
        struct idle_group idle = {0};
        for (size_t i = first; i < MIN(first + step, found.count); i++)
            idle = (struct idle_group){found.items[i].note.noted_at,
                                       amount_sum(idle.amount, found.items[i].note.to_gain)};
        buffer_add_format(lines, "%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", idle.last_use,
                          idle.amount.bytes, idle.amount.inodes);
    }
    candidates_free(&found);
}

static void remember(const char *shelf, const struct candidate *candidate)
{
    AUTO_CLOSE int directory = open_directory(shelf);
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
static void remove_undeclared(const char *shelf, const struct candidate *candidate, struct job *job)
{
    const uint64_t *facts = job->journal.facts;
    struct error ignored;
    if (facts[FACT_KEEP] == KEEP_EVERYTHING) {
        undeclared_settle(job);
        return;
    }
    journal_set(&job->journal, FACT_UNDECLARED_KEPT, false);
    undeclared_settle(job);
    remember(shelf, candidate);
    /* What has moved to rescue-dir expires by the records here. */
    if (!stock_has_declared(job) && !(facts[FACT_MOVED] && job->has_plugin))
        rescue_remove(job->directory, &ignored);
}

/* Waits for another eviction of the same job, whose work then counts as ours. */
static bool give_way(const char *shelf, const struct candidate *candidate)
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
    bool opened = job_file_read(&job, candidate->directory, &error) == 0 &&
                  job_file_open_journal(&job, &error) == 0;
    if (opened)
        remove_undeclared(shelf, candidate, &job);
    job_free(&job);
    /* Otherwise every eviction would count on space that it cannot get. */
    if (!opened && error.kind != ERROR_TRANSIENT)
        unlinkat(fd, UNDECLARED_NOTE, 0);
    return opened;
}

void eviction_run(const char *shelf, struct idle_group share)
{
    struct candidates found = find_candidates(shelf);
    struct amount freed = {0};
    for (size_t i = 0; i < found.count && found.items[i].note.noted_at <= share.last_use &&
                       !amount_fits(share.amount, freed);
         i++)
        if (give_way(shelf, &found.items[i]))
            freed = amount_sum(freed, found.items[i].note.to_gain);
    candidates_free(&found);
}

static bool tell_from(const char *shelf, const char *history, const char *job)
{
    AUTO_FREE char *path = path_join(shelf, history);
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

bool eviction_tell(const char *shelf, const char *job)
{
    bool any = tell_from(shelf, OLDER_HISTORY, job);
    return tell_from(shelf, HISTORY, job) || any;
}
