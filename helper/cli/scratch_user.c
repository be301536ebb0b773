#include "cli/scratch_user.h"

#include "cache/cache_dir.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/process.h"
#include "common/space/kept_protocol.h"
#include "job/retention/kept_size.h"
#include "job/retention/undeclared.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define CLEAR_TIMEOUT 86400.0
#define NO_GROUP 65534U
#define EVERYTHING "18446744073709551615,18446744073709551615"

static struct scratch_user *find_owner(const char *path, struct scratch_user **users, size_t *count)
{
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return NULL;
    for (size_t i = 0; i < *count; i++)
        if ((*users)[i].uid == status.st_uid)
            return &(*users)[i];
    struct scratch_user *user = ARRAY_APPEND(*users, *count);
    *user = (struct scratch_user){status.st_uid, status.st_gid};
    return user;
}

/* A move that is still going on has the lock of root's record. */
static bool move_has_failed(const struct settings *settings, const char *name)
{
    AUTO_FREE char *mark = text_format(MOVE_MARK_FORMAT, name);
    AUTO_FREE char *path = text_format("%s/kept/%s", settings->text[SETTING_SCRATCH], name);
    AUTO_CLOSE int record = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return access(mark, F_OK) == 0 && flock(record, LOCK_SH | LOCK_NB) == 0;
}

size_t scratch_user_find(const struct settings *settings, struct scratch_user **users)
{
    AUTO_FREE char *jobs = path_join(settings->text[SETTING_SCRATCH], SCRATCH_JOBS);
    AUTO_FREE char *caches = path_join(settings->text[SETTING_SCRATCH], SCRATCH_CACHE);
    AUTO_STRINGS struct strings owners = {0};
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(caches, &owners);
    io_list_directory(jobs, &names);
    size_t count = 0;
    *users = NULL;
    for (size_t i = 0; i < owners.count; i++) {
        AUTO_FREE char *path = path_join(caches, owners.items[i]);
        struct scratch_user *user = find_owner(path, users, &count);
        if (user)
            text_replace(&user->cache_dir, text_copy(path));
    }
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(jobs, names.items[i]);
        struct scratch_user *user = find_owner(path, users, &count);
        if (user)
            strings_add(kept_size_is_kept(path) ? &user->kept : &user->running, path);
        if (user && move_has_failed(settings, names.items[i]))
            strings_add(&user->stuck, path);
    }
    return count;
}

void scratch_user_free(struct scratch_user *users, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        strings_free(&users[i].running);
        strings_free(&users[i].kept);
        strings_free(&users[i].stuck);
        free(users[i].cache_dir);
    }
    free(users);
}

/* As the plugin does it. With two different groups, exec leaves the process undumpable. */
static int become(const void *context)
{
    const struct scratch_user *user = context;
    const struct passwd *account = getpwuid(user->uid);
    gid_t other = user->gid == NO_GROUP ? NO_GROUP - 1 : NO_GROUP;
    if (setsid() < 0 || chdir("/") < 0 ||
        (account ? initgroups(account->pw_name, user->gid) : setgroups(0, NULL)) < 0 ||
        setresgid(user->gid, other, other) < 0 || setresuid(user->uid, user->uid, user->uid) < 0)
        return -1;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

static struct scratch_usage measure(const struct scratch_user *user, bool only_freeable)
{
    struct scratch_usage usage = {0};
    for (size_t i = 0; !only_freeable && i < user->running.count; i++)
        usage.running = disk_usage_sum(usage.running, kept_size_measure(user->running.items[i]));
    for (size_t i = 0; i < user->kept.count; i++) {
        const char *directory = user->kept.items[i];
        struct undeclared note = {0};
        undeclared_read(directory, &note);
        usage.freeable = disk_usage_sum(usage.freeable, note.to_gain);
        if (!strings_contain(&user->stuck, directory))
            usage.freeable = disk_usage_sum(usage.freeable, kept_size_of(directory));
        if (!only_freeable)
            usage.kept = disk_usage_sum(usage.kept, kept_size_measure(directory));
    }
    struct cache_dir_entry *entries = NULL;
    size_t count = user->cache_dir ? cache_dir_list(user->cache_dir, &entries) : 0;
    for (size_t i = 0; i < count; i++)
        if (!entries[i].in_use)
            usage.cached = disk_usage_sum(usage.cached, entries[i].usage);
    cache_dir_free_list(entries, count);
    usage.freeable = disk_usage_sum(usage.freeable, usage.cached);
    return usage;
}

bool scratch_user_measure(const struct scratch_user *user, bool only_freeable, double deadline,
                          struct scratch_usage *usage)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    AUTO_CLOSE int from_child = ends[0];
    pid_t child = fork();
    if (child == 0) {
        if (become(user) < 0)
            _exit(EXIT_FAILURE);
        process_settle_user_command();
        *usage = measure(user, only_freeable);
        _exit(io_write(ends[1], usage, sizeof(*usage)) < 0);
    }
    close(ends[1]);
    if (child < 0)
        return false;
    bool answered =
        poll(&(struct pollfd){from_child, POLLIN, 0}, 1, clock_poll_timeout(deadline)) > 0 &&
        read(from_child, usage, sizeof(*usage)) == sizeof(*usage);
    int status;
    kill(child, SIGKILL);
    process_wait(child, clock_monotonic() + 1, &status);
    return answered;
}

/* Shows what the command would have root write to syslog. */
static int run(const struct scratch_user *user, const struct settings *settings, const char *name,
               const char *directory, const char *argument)
{
    struct command command = {.argv = (char *[]){settings->text[SETTING_HELPER], (char *)name,
                                                 (char *)directory, (char *)argument, NULL},
                              .environment = (char *[]){NULL},
                              .deadline = clock_monotonic() + CLEAR_TIMEOUT,
                              .output_limit = MIB,
                              .prepare = become,
                              .context = user};
    AUTO_BUFFER struct buffer output = {0};
    struct error error;
    int status = process_run(&command, &output, &error);
    for (char *rest = output.data, *line; (line = strsep(&rest, "\n"));)
        if (*line == REQUEST_LOG)
            message("%s: %s", path_name(directory), line + 1);
    if (status < 0)
        message("%s: %s", path_name(directory), error.text);
    return status;
}

bool scratch_user_clear(const struct scratch_user *user, const struct settings *settings,
                        bool discards)
{
    bool cleared = true;
    for (size_t i = 0; i < user->kept.count; i++) {
        const char *directory = user->kept.items[i];
        int status = run(user, settings, "tidy", directory, discards ? TIDY_DISCARD : TIDY_MOVE);
        cleared &= status == EXIT_SUCCESS || status == EXIT_TIDY_KEPT;
        if (status == EXIT_SUCCESS && discards)
            message("%s: discarded", path_name(directory));
        /* Root's next sweep then drops the record. */
        rmdir(directory);
    }
    if (user->cache_dir) {
        cleared &= run(user, settings, "evict", user->cache_dir, UNDECLARED_WORD EVERYTHING) == 0;
        cleared &= run(user, settings, "evict", user->cache_dir, EVERYTHING) == 0;
    }
    return cleared;
}
