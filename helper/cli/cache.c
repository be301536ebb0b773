/*
 * sstage cache list|prune, and what the plugin runs as a cache's owner:
 *   sstage survey CACHE_DIR [undeclared,|kept,]
 *   sstage evict CACHE_DIR [undeclared,]BYTES,INODES[,LAST_USE]
 */
#include "cache/cache_dir.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/process.h"
#include "common/space/kept_protocol.h"
#include "config/site.h"
#include "job/retention/kept_size.h"
#include "job/retention/undeclared_eviction.h"

#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void list(const char *cache_dir)
{
    struct cache_dir_entry *entries;
    size_t count = cache_dir_list(cache_dir, &entries);
    uint64_t bytes[2] = {0};
    for (size_t i = count; i-- > 0;) {
        AUTO_FREE char *url = cache_dir_url(entries[i].name);
        AUTO_FREE char *shown = text_printable(url);
        printf("%10s  %-6s  %s  %s\n", units_size(entries[i].usage.bytes).text,
               entries[i].in_use ? "in use" : "idle",
               units_date((double)entries[i].last_use / 1e9).text, shown);
        bytes[entries[i].in_use] += entries[i].usage.bytes;
    }
    printf("%s: %s, %s idle and %s in use\n", cache_dir, units_files(count).text,
           units_size(bytes[0]).text, units_size(bytes[1]).text);
    cache_dir_free_list(entries, count);
}

static void prune(const char *cache_dir)
{
    struct disk_usage freed = cache_dir_evict(cache_dir, CACHE_DIR_ALL_IDLE);
    printf("%s: removed %s, %s\n", cache_dir, units_files(freed.inodes).text,
           units_size(freed.bytes).text);
}

/* Root sees every cache, each through a process of its owner's. Returns whether there was one. */
static bool visit(const char *cache_dir, void (*action)(const char *cache_dir))
{
    struct stat status;
    if (lstat(cache_dir, &status) < 0 || !S_ISDIR(status.st_mode) ||
        (getuid() != 0 && status.st_uid != getuid()))
        return false;
    fflush(stdout);
    pid_t child = status.st_uid == getuid() ? -1 : fork();
    if (status.st_uid == getuid()) {
        action(cache_dir);
    } else if (child == 0) {
        if (setgroups(0, NULL) == 0 && setgid(status.st_gid) == 0 && setuid(status.st_uid) == 0)
            action(cache_dir);
        fflush(stdout);
        _exit(EXIT_SUCCESS);
    } else if (child > 0) {
        waitpid(child, NULL, 0);
    }
    return true;
}

static void find_cache_dirs(const struct settings *settings, struct strings *cache_dirs)
{
    const char *stage_dir = text_from_environment(STAGE_DIR_VARIABLE);
    AUTO_FREE char *job = stage_dir ? path_parent(stage_dir) : NULL;
    AUTO_FREE char *beside_job = job ? path_parent(job) : NULL;
    bool is_named = settings->origin[SETTING_SCRATCH] == ORIGIN_COMMAND_LINE;
    strings_take(cache_dirs,
                 cache_path_private(FIRST_OF(is_named ? settings->text[SETTING_SCRATCH] : NULL,
                                             beside_job, text_from_environment("TMPDIR"), "/tmp")));
    AUTO_FREE char *root = path_join(settings->text[SETTING_SCRATCH], SCRATCH_CACHE);
    AUTO_STRINGS struct strings owners = {0};
    io_list_directory(root, &owners);
    for (size_t i = 0; i < owners.count; i++)
        strings_take(cache_dirs, path_join(root, owners.items[i]));
}

int command_cache(int count, char **words)
{
    static const struct option OPTIONS[] = {{"scratch", required_argument, NULL, 's'}, {0}};
    bool prunes = text_equal(words[0], "prune");
    if (count == 0 || (!prunes && !text_equal(words[0], "list")))
        return command_misused("cache", "say list or prune");
    AUTO_FREE char *scratch = NULL;
    for (struct arguments arguments = {words + 1, OPTIONS}; *arguments.rest;) {
        int kind = arguments_next(&arguments);
        if (kind != 's')
            return arguments_refuse(&arguments, kind, "cache");
        text_replace(&scratch, text_format("--scratch=%s", arguments.value));
    }
    struct settings settings;
    struct error error;
    AUTO_STRINGS struct strings cache_dirs = {0};
    int result = site_load_good_settings(&settings, &error);
    if (scratch)
        result = settings_apply_option(&settings, scratch, REACH_JOBS, &error);
    find_cache_dirs(&settings, &cache_dirs);
    settings_free(&settings);
    if (result < 0)
        return command_fail(EXIT_USAGE, &error);
    bool any = false;
    for (size_t i = 0; i < cache_dirs.count; i++)
        any |= visit(cache_dirs.items[i], prunes ? prune : list);
    if (!any)
        message(
            "you have no cache on this node; to look at another, use: srun -w NODE sstage cache %s",
            words[0]);
    return EXIT_SUCCESS;
}

int command_survey(int count, char **words)
{
    AUTO_BUFFER struct buffer lines = {0};
    bool undeclared = count == 2 && text_equal(words[1], UNDECLARED_WORD);
    bool kept = count == 2 && text_equal(words[1], KEPT_WORD);
    if (count != 1 && !undeclared && !kept)
        return EXIT_USAGE;
    process_settle_user_command();
    if (undeclared)
        undeclared_eviction_usage(words[0], &lines);
    else if (kept)
        kept_size_survey(words[0], &lines);
    else
        cache_dir_usage(words[0], &lines);
    fputs(buffer_text(&lines), stdout);
    return EXIT_SUCCESS;
}

int command_evict(int count, char **words)
{
    AUTO_STRINGS struct strings numbers = {0};
    struct idle_group share = CACHE_DIR_ALL_IDLE;
    const char *argument = count == 2 ? words[1] : "";
    bool undeclared = text_starts(argument, UNDECLARED_WORD);
    strings_split(&numbers, argument + (undeclared ? strlen(UNDECLARED_WORD) : 0), ",");
    if (numbers.count < 2 || !text_to_number(numbers.items[0], &share.amount.bytes) ||
        !text_to_number(numbers.items[1], &share.amount.inodes))
        return EXIT_USAGE;
    text_to_number(numbers.items[2], &share.last_use);
    process_settle_user_command();
    if (undeclared)
        undeclared_eviction_run(words[0], share);
    else
        cache_dir_evict(words[0], share);
    return EXIT_SUCCESS;
}
