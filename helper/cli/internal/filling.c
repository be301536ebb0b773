/*
 * What the plugin runs as a job's user when scratch is nearly full.
 *   sstage measure DIRECTORY SINCE[,PID...]
 *       prints bytes and inodes of: all files, the script's, those made after SINCE, and the
 *       script's among those; then when the last of these was written. Times are in nanoseconds.
 *       Removed files that the processes still have open count too.
 *   sstage tell DIRECTORY TEXT
 *       notes that the script is being stopped, and adds a line to the job's log
 */
#include "cli/commands.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/mount_points.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/process.h"
#include "common/space/disk_usage.h"
#include "common/u64_map.h"
#include "fs/tree.h"
#include "job/state/job_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct measurement {
    dev_t disk;
    uint64_t since;
    uint64_t script_started;
    uint64_t last_write;
    struct disk_usage all, output, fresh, fresh_output;
};

/* 0 where the file system does not record it. */
static uint64_t birth_time(const char *path, int flags)
{
    struct statx status;
    if (statx(AT_FDCWD, path, flags, STATX_BTIME, &status) < 0 || !(status.stx_mask & STATX_BTIME))
        return 0;
    return clock_to_nanoseconds(
        (struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec});
}

static enum tree_action add(void *context, const char *path, const struct stat *status)
{
    struct measurement *sums = context;
    bool is_directory = S_ISDIR(status->st_mode);
    /* A mount takes none of the disk, whatever size it shows. */
    if (status->st_dev != sums->disk && mount_points_hold(path))
        return TREE_LEAVE;
    uint64_t links = is_directory ? 1 : MAX(status->st_nlink, 1);
    struct disk_usage amount = {(uint64_t)status->st_blocks * S_BLKSIZE / links, 1};
    uint64_t changed = clock_to_nanoseconds(status->st_ctim);
    /* A removed file is reached through a link in /proc. */
    uint64_t born =
        changed >= sums->since ? birth_time(path, status->st_nlink ? AT_SYMLINK_NOFOLLOW : 0) : 0;
    sums->all = disk_usage_sum(sums->all, amount);
    if (changed >= sums->script_started)
        sums->output = disk_usage_sum(sums->output, amount);
    if (born >= sums->since)
        sums->fresh = disk_usage_sum(sums->fresh, amount);
    if (born >= MAX(sums->since, sums->script_started)) {
        sums->fresh_output = disk_usage_sum(sums->fresh_output, amount);
        sums->last_write = MAX(sums->last_write, changed);
    }
    return is_directory ? TREE_ENTER : TREE_LEAVE;
}

static void add_removed_files(struct measurement *sums, const char *pid, struct u64_map *seen)
{
    AUTO_FREE char *directory = text_format("/proc/%s/fd", pid);
    AUTO_STRINGS struct strings descriptors = {0};
    io_list_directory(directory, &descriptors);
    for (size_t i = 0; i < descriptors.count; i++) {
        AUTO_FREE char *path = path_join(directory, descriptors.items[i]);
        /* The link's text comes first, since a stat() could wait for a file system that hangs. */
        char target[PATH_MAX] = "";
        struct stat status;
        if (readlink(path, target, sizeof(target) - 1) < 0 || !text_ends(target, " (deleted)") ||
            stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink > 0 ||
            status.st_dev != sums->disk || u64_map_get(seen, status.st_ino))
            continue;
        u64_map_put(seen, status.st_ino, true);
        add(sums, path, &status);
    }
}

int command_measure(int count, char **words)
{
    struct measurement sums = {.script_started = UINT64_MAX};
    AUTO_STRINGS struct strings numbers = {0};
    if (count == 2)
        strings_split(&numbers, words[1], ",");
    if (numbers.count == 0 || !text_to_number(numbers.items[0], &sums.since))
        return EXIT_USAGE;
    process_settle_user_command();
    /* It is written between stage-in and the script. The agent has the journal locked. */
    AUTO_FREE char *script_env = path_join(words[0], JOB_SCRIPT_ENV);
    struct stat status;
    if (stat(script_env, &status) == 0)
        sums.script_started = clock_to_nanoseconds(status.st_mtim);
    if (stat(words[0], &status) == 0)
        sums.disk = status.st_dev;
    tree_visit(words[0], add, &sums);
    struct u64_map seen = {0};
    for (size_t i = 1; i < numbers.count; i++)
        add_removed_files(&sums, numbers.items[i], &seen);
    u64_map_free(&seen);
    const struct disk_usage amounts[] = {sums.all, sums.output, sums.fresh, sums.fresh_output};
    for (size_t i = 0; i < COUNT_OF(amounts); i++)
        printf("%" PRIu64 " %" PRIu64 " ", amounts[i].bytes, amounts[i].inodes);
    printf("%" PRIu64 "\n", sums.last_write);
    return EXIT_SUCCESS;
}

int command_tell(int count, char **words)
{
    if (count != 2)
        return EXIT_USAGE;
    process_settle_user_command();
    AUTO_FREE char *trace = path_join(words[0], JOB_STOP_TRACE);
    mknod(trace, S_IFREG | S_IRUSR | S_IWUSR, 0);
    struct job_identity identity = {0};
    struct error ignored;
    AUTO_CLOSE int log =
        job_file_read_identity(&identity, words[0], &ignored) < 0 || identity.logs.count == 0
            ? -1
            : open(identity.logs.items[0], O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC);
    bool is_open = dup2(log, STDERR_FILENO) >= 0;
    if (is_open)
        message("on %s, %s", identity.node, words[1]);
    job_identity_free(&identity);
    return is_open ? EXIT_SUCCESS : EXIT_FAILURE;
}
