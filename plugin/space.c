#include "space.h"

#include "as_user.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/lock.h"
#include "common/plugin_protocol.h"
#include "common/space/kept_protocol.h"
#include "common/trusted_path.h"
#include "kept.h"
#include "system_log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

/* Only the job that asked waits meanwhile. */
#define SURVEY_TIMEOUT 30.0
#define EVICTION_TIMEOUT 120.0
/* A cache whose helper used all of that is passed over for this long. */
#define BACK_OFF_SECONDS 600

static char *cache_dir_of(const struct settings *settings, const char *owner)
{
    return record_path(settings, SCRATCH_CACHE, owner);
}

void space_make_cache_dir(const struct record *record, const struct settings *settings)
{
    struct error ignored;
    AUTO_FREE char *root = cache_dir_of(settings, "");
    AUTO_FREE char *owner = text_format("%u", record->uid);
    AUTO_CLOSE int fd = trusted_path_open(root, true, &ignored);
    /* Another job of the user's may have made it and not yet given it away. */
    if (fd >= 0 && (mkdirat(fd, owner, S_IRWXU) == 0 || faccessat(fd, owner, F_OK, 0) == 0) &&
        fchownat(fd, owner, record->uid, record->gid, AT_SYMLINK_NOFOLLOW) < 0)
        unlinkat(fd, owner, AT_REMOVEDIR);
}

/* Root does not look inside. On most file systems, two links mean that it has no subdirectory. */
static bool may_hold_entries(const struct settings *settings, const char *owner)
{
    AUTO_FREE char *cache_dir = cache_dir_of(settings, owner);
    struct stat status;
    return lstat(cache_dir, &status) == 0 && S_ISDIR(status.st_mode) && status.st_nlink != 2;
}

static void find(void *settings, struct strings *owners)
{
    AUTO_FREE char *root = cache_dir_of(settings, "");
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(root, &names);
    for (size_t i = 0; i < names.count; i++)
        if (may_hold_entries(settings, names.items[i]))
            strings_add(owners, names.items[i]);
}

static void find_undeclared_owners(void *settings, struct strings *owners)
{
    AUTO_FREE char *kept = record_path(settings, RECORDS_KEPT, "");
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(kept, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *directory = record_job_directory(settings, names.items[i]);
        struct stat status;
        AUTO_FREE char *owner =
            lstat(directory, &status) == 0 ? text_format("%u", status.st_uid) : NULL;
        if (owner && !strings_contain(owners, owner))
            strings_add(owners, owner);
    }
}

static bool is_recent(const char *mark)
{
    struct stat status;
    if (lstat(mark, &status) < 0)
        return false;
    /* In either direction, since the clock may have been set back. */
    if (labs(time(NULL) - status.st_mtime) < BACK_OFF_SECONDS)
        return true;
    unlink(mark);
    return false;
}

static void back_off(const char *mark, const char *owner, const char *command)
{
    AUTO_CLOSE int fd = open(mark, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    AUTO_FREE char *note =
        text_format("uid=%s cache %s timed out; passing this cache over for %d s", owner, command,
                    BACK_OFF_SECONDS);
    system_log_node(note);
}

static void run_as_owner(const struct settings *settings, const char *owner,
                         struct user_command user_command, struct buffer *output)
{
    AUTO_FREE char *cache_dir = cache_dir_of(settings, owner);
    struct stat status;
    struct error ignored;
    AUTO_FREE char *mark = text_format("%s.stuck", cache_dir);
    if (lstat(cache_dir, &status) < 0 || !S_ISDIR(status.st_mode) || is_recent(mark))
        return;
    struct record record = {.uid = status.st_uid, .gid = status.st_gid};
    if (as_user_start(&record, settings, cache_dir, &user_command, output, &ignored) < 0 &&
        clock_monotonic() >= user_command.deadline)
        back_off(mark, owner, user_command.command);
}

static void survey(void *settings, const char *owner, struct buffer *lines)
{
    run_as_owner(settings, owner,
                 (struct user_command){"survey", .deadline = clock_monotonic() + SURVEY_TIMEOUT},
                 lines);
}

static void survey_undeclared(void *settings, const char *owner, struct buffer *lines)
{
    run_as_owner(
        settings, owner,
        (struct user_command){"survey", UNDECLARED_WORD, NULL, clock_monotonic() + SURVEY_TIMEOUT},
        lines);
}

static void run_eviction(void *settings, const char *owner, const char *kind,
                         struct idle_group share)
{
    AUTO_BUFFER struct buffer output = {0};
    AUTO_FREE char *argument = text_format("%s%" PRIu64 ",%" PRIu64 ",%" PRIu64, kind,
                                           share.amount.bytes, share.amount.inodes, share.last_use);
    run_as_owner(
        settings, owner,
        (struct user_command){"evict", argument, NULL, clock_monotonic() + EVICTION_TIMEOUT},
        &output);
}

static void evict(void *settings, const char *owner, struct idle_group share)
{
    run_eviction(settings, owner, "", share);
}

static void evict_undeclared(void *settings, const char *owner, struct idle_group share)
{
    run_eviction(settings, owner, UNDECLARED_WORD, share);
}

static struct disk_usage free_space(const struct settings *settings)
{
    struct statvfs disk;
    return statvfs(settings->text[SETTING_SCRATCH], &disk) < 0
               ? (struct disk_usage){0}
               : (struct disk_usage){disk.f_bavail * disk.f_frsize, disk.f_favail};
}

static struct disk_usage move_kept(const struct settings *settings, struct disk_usage lack)
{
    struct disk_usage free_before = free_space(settings);
    AUTO_FREE char *kept = record_path(settings, RECORDS_KEPT, "");
    AUTO_STRINGS struct strings names = {0};
    AUTO_STRINGS struct strings owners = {0};
    struct kept_jobs jobs = {0};
    io_list_directory(kept, &names);
    find_undeclared_owners((void *)settings, &owners);
    for (size_t i = 0; i < owners.count; i++) {
        AUTO_BUFFER struct buffer lines = {0};
        run_as_owner(
            settings, owners.items[i],
            (struct user_command){"survey", KEPT_WORD, NULL, clock_monotonic() + SURVEY_TIMEOUT},
            &lines);
        kept_add(&jobs, settings, &names, owners.items[i], buffer_text(&lines));
    }
    /* A move that has ended during the survey is no longer counted as on its way. */
    struct disk_usage freed = disk_usage_excess(free_space(settings), free_before);
    return kept_move(&jobs, settings, disk_usage_excess(lack, freed), space_trim);
}

int space_open_manager(struct space_manager *manager, const struct settings *settings,
                       struct error *error)
{
    AUTO_FREE char *root = cache_dir_of(settings, "");
    AUTO_FREE char *reservations_file = cache_dir_of(settings, RESERVATIONS_FILE);
    AUTO_CLOSE int fd = trusted_path_open(root, false, error);
    void *context = (void *)settings;
    if (fd < 0 ||
        space_manager_open(manager, reservations_file, settings,
                           &(struct space_manager_caches){find, survey, evict, context}, error) < 0)
        return -1;
    manager->undeclared = (struct space_manager_caches){find_undeclared_owners, survey_undeclared,
                                                        evict_undeclared, context};
    manager->move_kept = move_kept;
    return 0;
}

void space_trim(const struct settings *settings)
{
    struct space_manager manager;
    struct error ignored;
    if (space_open_manager(&manager, settings, &ignored) < 0)
        return;
    /* Of jobs that end together, one trims, one waits to trim again, and the rest rely on that. */
    AUTO_FREE char *path = cache_dir_of(settings, "trimming");
    AUTO_CLOSE int turn = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (turn < 0 || lock_take(turn, 0, 1)) {
        flock(turn, LOCK_EX);
        lock_drop(turn, 0, 1);
        space_manager_trim(&manager, 0);
    }
    close(manager.reservation.fd);
}

void space_trim_after(const struct record *record, const struct settings *settings)
{
    AUTO_FREE char *owner = text_format("%u", record->uid);
    AUTO_FREE char *kept = record_path(settings, RECORDS_KEPT, record->name);
    if (may_hold_entries(settings, owner) || access(kept, F_OK) == 0)
        space_trim(settings);
}
