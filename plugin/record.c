#include "record.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/plugin_protocol.h"
#include "common/trusted_path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define RECORD_FORMAT 1
#define LONGEST_NAME 64
#define RUNTIME_DIRECTORY "/run/slurm-stage"
/* A sweep locks each record for a moment, to see whether it is in use. */
#define LOCK_TIMEOUT 3.0
#define LOCK_POLL_INTERVAL 0.01

/* A record is one line of numbers: these, and then the groups. */
enum {
    AT_FORMAT,
    AT_JOB,
    AT_ATTEMPT,
    AT_UID,
    AT_GID,
    AT_STARTED,
    AT_KEEP,
    AT_GROUPS
};

char *record_path(const struct settings *settings, const char *records_dir, const char *name)
{
    return text_format("%s/%s%s%s", settings->text[SETTING_SCRATCH], records_dir, *name ? "/" : "",
                       name);
}

char *record_job_directory(const struct settings *settings, const char *name)
{
    return record_path(settings, SCRATCH_JOBS, name);
}

static char *link_path(const struct settings *settings, uint32_t job_id)
{
    return text_format("%s/" RECORDS_RUNNING "/%u", settings->text[SETTING_SCRATCH], job_id);
}

static int check_directory(const struct settings *settings, const char *records_dir, bool create,
                           struct error *error)
{
    AUTO_FREE char *path = record_path(settings, records_dir, "");
    AUTO_CLOSE int fd = trusted_path_open(path, create, error);
    return fd < 0 ? error_prefix(error, "scratch=%s", settings->text[SETTING_SCRATCH]) : 0;
}

/* In a scratch= that is refused, anyone could have made the link. */
char *record_find_running(const struct settings *settings, uint32_t job_id)
{
    AUTO_FREE char *link = link_path(settings, job_id);
    char name[LONGEST_NAME + 1] = "";
    struct error ignored;
    bool found = readlink(link, name, LONGEST_NAME) > 0 &&
                 check_directory(settings, RECORDS_RUNNING, false, &ignored) == 0;
    return found ? text_copy(name) : NULL;
}

bool record_any_running(const struct settings *settings)
{
    AUTO_FREE char *path = record_path(settings, RECORDS_RUNNING, "");
    AUTO_STRINGS struct strings links = {0};
    io_list_directory(path, &links);
    return links.count > 0;
}

static int write_record(struct record *record, const char *path)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_add_format(&line, "%d %u %u %u %u %" PRIu64 " %" PRIu64, RECORD_FORMAT, record->job_id,
                      record->attempt, record->uid, record->gid, record->started,
                      record->keep_seconds);
    for (size_t i = 0; i < record->group_count; i++)
        buffer_add_format(&line, " %u", record->groups[i]);
    buffer_add_char(&line, '\n');
    record->fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (record->fd < 0 || flock(record->fd, LOCK_SH) < 0)
        return -1;
    return io_write(record->fd, line.data, line.length);
}

/* Unless it `replaces` one, it fails if the job has a link: of two steps at once, one wins. */
static int establish(struct record *record, const struct settings *settings, bool replaces,
                     struct error *error)
{
    static const char *const DIRECTORIES[] = {SCRATCH_JOBS, RECORDS_RUNNING, RECORDS_ACTIVE,
                                              RECORDS_KEPT};
    for (size_t i = 0; i < COUNT_OF(DIRECTORIES); i++)
        if (check_directory(settings, DIRECTORIES[i], true, error) < 0)
            return -1;

    record->keep_seconds = (uint64_t)settings->keep_seconds;
    AUTO_FREE char *path = record_path(settings, RECORDS_ACTIVE, record->name);
    AUTO_FREE char *directory = record_job_directory(settings, record->name);
    AUTO_FREE char *link = link_path(settings, record->job_id);
    bool recorded = write_record(record, path) == 0;
    bool made = recorded && mkdir(directory, S_IRWXU) == 0;
    if (made && (!replaces || unlink(link) == 0 || errno == ENOENT) &&
        chmod(directory, S_IRWXU) == 0 && lchown(directory, record->uid, record->gid) == 0 &&
        symlink(record->name, link) == 0)
        return 0;
    error_system(error, "cannot create the job's directory in scratch=%s",
                 settings->text[SETTING_SCRATCH]);
    /* What was there before is another job's. */
    if (made)
        rmdir(directory);
    if (record->fd >= 0)
        unlink(path);
    return -1;
}

int record_create(struct record *record, const struct settings *settings, struct error *error)
{
    char chance[9];
    text_random(chance, sizeof(chance));
    record->name =
        strchr(record->id, '_')
            ? text_format("%s.%u.%u-%s", record->id, record->attempt, record->job_id, chance)
            : text_format("%s.%u.%s", record->id, record->attempt, chance);
    record->started = (uint64_t)time(NULL);
    return establish(record, settings, true, error);
}

static bool lock_soon(const struct record *record, int kind)
{
    double deadline = clock_monotonic() + LOCK_TIMEOUT;
    while (flock(record->fd, kind | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || clock_monotonic() > deadline)
            return false;
        clock_sleep(LOCK_POLL_INTERVAL);
    }
    return true;
}

bool record_lock(const struct record *record, const struct settings *settings)
{
    if (!lock_soon(record, LOCK_SH))
        return false;
    /* Whoever had the lock may have cleaned the job up. A damaged record names no job to check. */
    AUTO_FREE char *running = record_find_running(settings, record->job_id);
    return !record->job_id || text_equal(running, record->name);
}

/* Slurm tells a step its job's id, though not its place in an array. No name fits two jobs. */
static bool fits_job(const char *name, uint32_t job_id)
{
    AUTO_FREE char *form =
        text_format("^(%u[.][0-9]+[.]|[0-9]+_[0-9]+[.][0-9]+[.]%u-)[0-9a-f]+$", job_id, job_id);
    regex_t compiled;
    if (strlen(name) > LONGEST_NAME || regcomp(&compiled, form, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool fits = regexec(&compiled, name, 0, NULL, 0) == 0;
    regfree(&compiled);
    return fits;
}

/* A link whose record nobody locks was left by an attempt whose epilog never ran. */
static bool is_locked(const struct settings *settings, const char *name)
{
    struct record record;
    struct error ignored;
    bool locked = record_open(&record, settings, RECORDS_ACTIVE, name, &ignored) == 0 &&
                  !lock_soon(&record, LOCK_EX);
    record_close(&record);
    return locked;
}

int record_join(struct record *record, const struct settings *settings, const char *name,
                struct error *error)
{
    AUTO_FREE char *running = record_find_running(settings, record->job_id);
    if (!text_equal(running, name)) {
        if (!fits_job(name, record->job_id))
            return error_set(error, FOLLOWER_VARIABLE " does not name a directory of this job");
        if (running && is_locked(settings, running))
            return error_set(error, "the job already has the directory %s on this node", running);
        record->name = text_copy(name);
        return establish(record, settings, running != NULL, error);
    }
    struct record given = *record;
    int result = record_open(record, settings, RECORDS_ACTIVE, name, error);
    if (result == 0 && (record->uid != given.uid || !record_lock(record, settings)))
        result = error_set(error, "the job's directory is being wound up");
    record_close(&given);
    return result;
}

static bool parse(struct record *record, const char *line)
{
    AUTO_STRINGS struct strings words = {0};
    strings_split(&words, line, " \n");
    uint64_t numbers[AT_GROUPS];
    for (size_t i = 0; i < words.count; i++) {
        uint64_t number;
        if (!text_to_number(words.items[i], &number) || (number > UINT32_MAX && i != AT_STARTED))
            return false;
        if (i < AT_GROUPS)
            numbers[i] = number;
        else
            *ARRAY_APPEND(record->groups, record->group_count) = (gid_t)number;
    }
    if (words.count < AT_GROUPS || !text_ends(line, "\n") || numbers[AT_FORMAT] != RECORD_FORMAT)
        return false;
    record->job_id = (uint32_t)numbers[AT_JOB];
    record->attempt = (uint32_t)numbers[AT_ATTEMPT];
    record->uid = (uid_t)numbers[AT_UID];
    record->gid = (gid_t)numbers[AT_GID];
    record->started = numbers[AT_STARTED];
    record->keep_seconds = numbers[AT_KEEP];
    if (!record->started)
        text_replace(&record->id, text_format("%u", record->job_id));
    return true;
}

int record_open(struct record *record, const struct settings *settings, const char *records_dir,
                const char *name, struct error *error)
{
    *record = RECORD_EMPTY;
    if (check_directory(settings, records_dir, false, error) < 0)
        return -1;
    AUTO_FREE char *path = record_path(settings, records_dir, name);
    AUTO_BUFFER struct buffer line = {0};
    record->fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (record->fd < 0 || io_read_all(record->fd, MIB, &line) < 0)
        return error_system(error, "cannot read %s", path);
    record->records_dir = records_dir;
    record->name = text_copy(name);
    record->id = text_slice(name, strcspn(name, "."));
    if (parse(record, line.data))
        return 0;

    /* A power cut can leave the record empty. The directory still shows whom root gave it to. */
    AUTO_FREE char *directory = record_job_directory(settings, name);
    struct stat status = {.st_uid = (uid_t)-1};
    if (lstat(directory, &status) < 0 && errno != ENOENT)
        return error_system(error, "%s is damaged", path);
    record->uid = status.st_uid;
    record->gid = status.st_gid;
    record->group_count = 0;
    record->keep_seconds = (uint64_t)settings->keep_seconds;
    return 0;
}

bool record_any_in_cleanup(const struct settings *settings, const char *records_dir)
{
    AUTO_FREE char *path = record_path(settings, records_dir, "");
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(path, &names);
    bool found = false;
    for (size_t i = 0; i < names.count && !found; i++) {
        struct record record;
        struct error ignored;
        found = record_open(&record, settings, records_dir, names.items[i], &ignored) == 0 &&
                flock(record.fd, LOCK_SH | LOCK_NB) < 0;
        record_close(&record);
    }
    return found;
}

void record_close(struct record *record)
{
    io_close(&record->fd);
    free(record->name);
    free(record->id);
    free(record->groups);
    *record = RECORD_EMPTY;
}

bool record_remove_if_empty(const struct settings *settings, const char *records_dir,
                            const char *name)
{
    AUTO_FREE char *directory = record_job_directory(settings, name);
    AUTO_FREE char *path = record_path(settings, records_dir, name);
    return (rmdir(directory) == 0 || errno == ENOENT) && unlink(path) == 0;
}

static char *runtime_file_path(const struct record *record, const char *kind)
{
    return text_format(RUNTIME_DIRECTORY "/%s.%s", record->name, kind);
}

void record_end_running(const struct record *record, const struct settings *settings)
{
    AUTO_FREE char *running = record_find_running(settings, record->job_id);
    AUTO_FREE char *link = link_path(settings, record->job_id);
    AUTO_FREE char *secrets = runtime_file_path(record, RUNTIME_FILE_SECRETS);
    AUTO_FREE char *token = runtime_file_path(record, RUNTIME_FILE_TOKEN);
    if (text_equal(running, record->name))
        unlink(link);
    unlink(secrets);
    unlink(token);
}

void record_save_runtime_file(const struct record *record, const char *kind, const char *bytes,
                              size_t length)
{
    struct error ignored;
    AUTO_FREE char *path = runtime_file_path(record, kind);
    AUTO_CLOSE int directory = trusted_path_open(RUNTIME_DIRECTORY, true, &ignored);
    if (directory >= 0)
        io_save_file(path, bytes, length, &ignored);
}

void record_read_runtime_file(const struct record *record, const char *kind, struct buffer *bytes)
{
    struct error ignored;
    AUTO_FREE char *path = runtime_file_path(record, kind);
    io_read_file(path, REQUEST_SIZE_LIMIT, bytes, &ignored);
}
