/* sstage scratch: root's view of a node's scratch by user, its clearing, and the health check. */
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/installation.h"
#include "cli/scratch_user.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/space/space_manager.h"
#include "common/trusted_path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define ROW_FORMAT "%-14s %10s %10s %10s %10s\n"
#define MEASURE_TIMEOUT 300.0
/* For all users together. Slurm kills a health check after 60 s. */
#define CHECK_TIMEOUT 20.0
#define EXIT_NO_SPACE 75

/* The first job makes scratch=, on the file system above it. */
static int measure_disk(const struct settings *settings, struct statvfs *disk, struct error *error)
{
    AUTO_FREE char *existing = NULL;
    free(path_resolve(settings->text[SETTING_SCRATCH], &existing));
    if (statvfs(existing, disk) < 0)
        return error_system(error, "cannot measure %s", existing);
    AUTO_CLOSE int probe = open(existing, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (probe < 0 && errno != ENOSPC && errno != EOPNOTSUPP)
        return error_system(error, "cannot write to %s", existing);
    return 0;
}

static int show(const struct scratch_user *users, size_t count, const struct settings *settings)
{
    int status = EXIT_SUCCESS;
    printf(ROW_FORMAT, "USER", "RUNNING", "KEPT", "CACHED", "INODES");
    for (size_t i = 0; i < count; i++) {
        const struct passwd *account = getpwuid(users[i].uid);
        AUTO_FREE char *name =
            account ? text_copy(account->pw_name) : text_format("%u", users[i].uid);
        struct scratch_usage usage;
        if (!scratch_user_measure(&users[i], false, clock_monotonic() + MEASURE_TIMEOUT, &usage)) {
            printf(ROW_FORMAT, name, "?", "?", "?", "?");
            status = EXIT_FAILURE;
            continue;
        }
        AUTO_FREE char *inodes =
            text_format("%" PRIu64, usage.running.inodes + usage.kept.inodes + usage.cached.inodes);
        printf(ROW_FORMAT, name, units_size(usage.running.bytes).text,
               units_size(usage.kept.bytes).text, units_size(usage.cached.bytes).text, inodes);
    }
    struct statvfs disk;
    struct error error;
    if (measure_disk(settings, &disk, &error) < 0)
        return command_fail(EXIT_FAILURE, &error);
    printf("\n%s: %s free of %s\n", settings->text[SETTING_SCRATCH],
           units_size(disk.f_bavail * disk.f_frsize).text,
           units_size(disk.f_blocks * disk.f_frsize).text);
    return status;
}

static int check(const struct scratch_user *users, size_t count, const struct settings *settings)
{
    struct site site;
    struct error error;
    int faults = site_find(&site, &error) < 0 ? -1 : installation_check(&site, settings);
    site_free(&site);
    struct statvfs disk;
    if (faults < 0 || measure_disk(settings, &disk, &error) < 0)
        return command_fail(EXIT_FAILURE, &error);
    if (faults > 0)
        return EXIT_FAILURE;
    struct disk_usage lack =
        disk_usage_excess(space_manager_min_free(settings, &disk),
                          (struct disk_usage){disk.f_bavail * disk.f_frsize, disk.f_favail});
    double deadline = clock_monotonic() + CHECK_TIMEOUT;
    for (size_t i = 0; i < count && !disk_usage_is_zero(lack); i++) {
        struct scratch_usage usage;
        double share = (deadline - clock_monotonic()) / 2;
        if (scratch_user_measure(&users[i], true, deadline - share, &usage))
            lack = disk_usage_excess(lack, usage.freeable);
    }
    if (disk_usage_is_zero(lack))
        return EXIT_SUCCESS;
    message("scratch=%s would be %s and %" PRIu64 " inodes short of min-free=, even if all gave "
            "way that can; sstage scratch shows who has the space",
            settings->text[SETTING_SCRATCH], units_size(lack.bytes).text, lack.inodes);
    return EXIT_NO_SPACE;
}

/* In a scratch= that is refused, anyone could have made the directories. */
static int load_settings(struct settings *settings, struct error *error)
{
    if (site_load_settings(settings, error) < 0)
        return -1;
    AUTO_CLOSE int fd = trusted_path_open(settings->text[SETTING_SCRATCH], false, error);
    return fd < 0 && error->kind != ERROR_ABSENT
               ? error_prefix(error, "scratch=%s", settings->text[SETTING_SCRATCH])
               : 0;
}

int command_scratch(int count, char **words)
{
    (void)count;
    static const struct option OPTIONS[] = {{"clear", no_argument, NULL, 'c'},
                                            {"discard", no_argument, NULL, 'd'},
                                            {"check", no_argument, NULL, 'k'},
                                            {0}};
    bool clears = false;
    bool discards = false;
    bool checks = false;
    for (struct arguments arguments = {words, OPTIONS}; *arguments.rest;) {
        int kind = arguments_next(&arguments);
        clears |= kind == 'c';
        discards |= kind == 'd';
        checks |= kind == 'k';
        if (kind != 'c' && kind != 'd' && kind != 'k')
            return arguments_refuse(&arguments, kind, "scratch");
    }
    if ((discards && !clears) || (clears && checks))
        return command_misused("scratch", "--discard needs --clear, and --check goes alone");
    if (geteuid() != 0)
        return command_misused("scratch", "this is for root; see sstage cache and sstage recover");
    struct settings settings;
    struct error error;
    if (load_settings(&settings, &error) < 0) {
        settings_free(&settings);
        return command_fail(EXIT_FAILURE, &error);
    }
    struct scratch_user *users;
    size_t user_count = scratch_user_find(&settings, &users);
    bool cleared = true;
    for (size_t i = 0; clears && i < user_count; i++)
        cleared &= scratch_user_clear(&users[i], &settings, discards);
    int status = (checks ? check : show)(users, user_count, &settings);
    if (!cleared)
        message("not everything was cleared%s",
                discards ? "" : "; --discard removes kept outputs that cannot move");
    scratch_user_free(users, user_count);
    settings_free(&settings);
    return cleared ? status : EXIT_FAILURE;
}
