/*
 * What the plugin runs as a job's user when scratch is nearly full.
 *   sstage measure DIRECTORY SINCE   prints bytes and inodes of: all files, the script's, those
 *                                    made after SINCE, and the script's among those; then when the
 *                                    last of these was written. Times are in nanoseconds.
 *   sstage tell DIRECTORY TEXT       adds a line to the job's log
 */
#include "cli/commands.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/process.h"
#include "common/space/disk_usage.h"
#include "fs/tree.h"
#include "job/state/job_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct measurement {
    uint64_t since;
    uint64_t script_started;
    uint64_t last_write;
    struct disk_usage all, output, fresh, fresh_output;
};

/* 0 where the file system does not record it. */
static uint64_t birth_time(const char *path)
{
    struct statx status;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME))
        return 0;
    return clock_to_nanoseconds(
        (struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec});
}

static enum tree_action add(void *context, const char *path, const struct stat *status)
{
    struct measurement *sums = context;
    bool is_directory = S_ISDIR(status->st_mode);
    uint64_t links = is_directory ? 1 : MAX(status->st_nlink, 1);
    struct disk_usage amount = {(uint64_t)status->st_blocks * S_BLKSIZE / links, 1};
    uint64_t changed = clock_to_nanoseconds(status->st_ctim);
    uint64_t born = changed >= sums->since ? birth_time(path) : 0;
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

int command_measure(int count, char **words)
{
    struct measurement sums = {.script_started = UINT64_MAX};
    if (count != 2 || !text_to_number(words[1], &sums.since))
        return EXIT_USAGE;
    process_settle_user_command();
    /* It is written between stage-in and the script. The agent has the journal locked. */
    AUTO_FREE char *script_env = path_join(words[0], JOB_SCRIPT_ENV);
    struct stat status;
    if (stat(script_env, &status) == 0)
        sums.script_started = clock_to_nanoseconds(status.st_mtim);
    tree_visit(words[0], add, &sums);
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
