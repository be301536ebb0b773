/* sstage cp: one transfer. */
#include "cli/commands.h"
#include "cli/operands.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "engine/engine.h"
#include "engine/stall.h"
#include "engine/target/atomic_write.h"
#include "engine/target/temporary_key.h"
#include "engine/transfer/progress.h"
#include "fs/mkdirs.h"
#include "fs/tree.h"
#include "job/agent/script.h"
#include "job/changes/own_copies.h"
#include "job/rerun/rerun.h"
#include "job/services/copy_count.h"
#include "job/services/credential_broker.h"
#include "job/services/pin_broker.h"
#include "job/services/space_client.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int caught_signal;

static void catch_signal(int number)
{
    caught_signal = number;
}

/* The first signal lets us clean up; a second one ends us at once. */
static void catch_signals(void)
{
    static const int ENDING[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = catch_signal,
                               .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    for (size_t i = 0; i < COUNT_OF(ENDING); i++)
        if (signal(ENDING[i], SIG_IGN) != SIG_IGN)
            sigaction(ENDING[i], &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

struct watched {
    struct progress progress;
    struct rerun rerun;
};

static bool watch(void *context, const struct tally *total)
{
    struct watched *watched = context;
    if (total) {
        progress_show(&watched->progress, total);
        rerun_save(&watched->rerun);
    }
    return caught_signal != 0;
}

/* Returns 1 if an optional source is absent. */
static int copy(struct engine *engine, const struct route *route, const char *scratch,
                uint64_t temporary_key, struct error *error)
{
    struct watched watched;
    char attempt_id[ATTEMPT_ID_SIZE];
    attempt_id_make(attempt_id);
    struct transfer transfer = {.route = route,
                                .scratch = scratch,
                                .attempt_id = attempt_id,
                                .temporary_key = temporary_key,
                                .tolerate_growth = true};
    engine->watch = watch;
    engine->watch_context = &watched;
    catch_signals();
    progress_start(&watched.progress, "cp");
    struct own_copies notes;
    own_copies_begin(&notes, &transfer);
    struct space_client client = {0};
    int result = rerun_begin(&watched.rerun, &transfer, engine, &notes, error) < 0 ||
                         space_client_begin(&client, &transfer, engine, error) < 0
                     ? -1
                     : engine_run(engine, &transfer, 1, error);
    space_client_end(&client);
    own_copies_end(&notes);
    progress_end(&watched.progress);
    rerun_end(&watched.rerun, result == 0);
    copy_count_tell_agent(&transfer);
    if (result < 0)
        return -1;
    AUTO_FREE char *summary = progress_summary(&transfer);
    message("%s", transfer.absent ? "the source is absent; nothing was copied" : summary);
    return transfer.absent;
}

static bool is_absent_or_empty(const char *path)
{
    DIR *listing = opendir(path);
    size_t entries = 0;
    while (listing && entries <= 2 && readdir(listing))
        entries++;
    if (listing)
        closedir(listing);
    return listing ? entries <= 2 : access(path, F_OK) < 0;
}

/* A directory that exists may be a mount, or somebody's working directory, so it stays. */
static int move_contents(const char *from, const char *to)
{
    struct dirent **children;
    int count = scandir(from, &children, NULL, NULL);
    if (count < 0)
        return -1;
    int result = 0;
    for (int i = 0; i < count; i++) {
        const char *name = children[i]->d_name;
        AUTO_FREE char *before = path_join(from, name);
        AUTO_FREE char *after = path_join(to, name);
        if (result == 0 && !text_equal(name, ".") && !text_equal(name, ".."))
            result = rename(before, after);
        free(children[i]);
    }
    free(children);
    return result < 0 ? -1 : rmdir(from);
}

static int make_directory(const char *existing, const char *path, struct error *error)
{
    struct mkdirs directories;
    mkdirs_init(&directories);
    mkdirs_trust(&directories, existing);
    int result = mkdirs_ensure(&directories, path, error);
    mkdirs_free(&directories);
    return result;
}

static void remove_tree(const char *path)
{
    struct error ignored;
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && tree_empty(path, &ignored) == 0)
        rmdir(path);
}

/* An archive's checksum is known only at its end, so its tree gets its name only then. */
static int extract_whole(struct engine *engine, struct route *route, uint64_t temporary_key,
                         struct error *error)
{
    AUTO_FREE char *existing = NULL;
    AUTO_FREE char *target = path_resolve(route->target.path, &existing);
    bool exists = path_is_directory(target);
    AUTO_FREE char *parent = exists ? text_copy(target) : path_parent(target);
    text_replace(&route->target.path, atomic_write_temporary_path(parent, temporary_key));
    const char *temporary = route->target.path;
    remove_tree(temporary);
    if (!is_absent_or_empty(target))
        return error_set(error, "'extract' needs a new or empty directory, and %s is not", target);
    if (make_directory(existing, temporary, error) < 0)
        return -1;
    AUTO_CLOSE int fd = open(temporary, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = copy(engine, route, temporary, temporary_key, error);
    if (result == 0 && (syncfs(fd) < 0 ||
                        (exists ? move_contents : rename)(temporary, target) < 0 || syncfs(fd) < 0))
        result = error_system(error, "cannot write %s", target);
    if (result != 0)
        remove_tree(temporary);
    return result;
}

static int write_output(void *context, const char *bytes, size_t length, struct error *error)
{
    (void)context;
    return io_write(STDOUT_FILENO, bytes, length) < 0
               ? error_system(error, "cannot write to standard output")
               : 0;
}

/* There is nothing to clean up, so signals and a closed pipe end it as they end cat. */
static int print_file(struct engine *engine, const struct route *route, struct error *error)
{
    static const struct receiver OUTPUT = {.write = write_output};
    struct transfer transfer = {.route = route, .receiver = &OUTPUT};
    int result = engine_run(engine, &transfer, 1, error);
    copy_count_tell_agent(&transfer);
    return result;
}

static int carry_out(const struct settings *settings, struct route *route, bool prints)
{
    struct error error;
    /* Never freed: the exit ends its threads and connections sooner than we could. */
    static struct engine engine;
    engine_init(&engine, settings, message);
    credential_broker_use_agent(engine.stores.keyring);
    pin_broker_use_agent(&engine.stores.pins);
    if (stall_check_route(&engine, route, &error) < 0)
        return command_fail(EXIT_FAILURE, &error);
    if (prints)
        return print_file(&engine, route, &error) < 0 ? command_fail(EXIT_FAILURE, &error)
                                                      : EXIT_SUCCESS;
    uint64_t key;
    AUTO_CLOSE int claim = temporary_key_claim(route->target.path, &key);
    int result = rule_option(route->rule, OPTION_EXTRACT)
                     ? extract_whole(&engine, route, key, &error)
                     : copy(&engine, route, NULL, key, &error);
    return result < 0 ? command_fail(EXIT_FAILURE, &error) : EXIT_SUCCESS;
}

/* Taken as it stands, it would become a name, and what it asks for would be left undone. */
static int refuse_mistaken_target(const char *target, struct error *error)
{
    const char *comma = strrchr(target, ',');
    AUTO_FREE char *key = comma ? text_slice(comma + 1, strcspn(comma + 1, "=")) : NULL;
    if (key && rule_find_option(key))
        return error_set(error, "options go after SOURCE: sstage cp SOURCE%s DEST", comma);
    if (text_equal(target, "/dev/stdout") || text_starts(target, "/dev/fd/"))
        return error_set(error, "to write to standard output or a pipe, give - as DEST");
    return 0;
}

static int parse_and_copy(const struct settings *settings, const char *source, const char *target)
{
    struct error error;
    struct rule rule;
    struct route route;
    bool prints = text_equal(target, "-");
    int result = operands_route(source, prints ? NO_TARGET : target, &rule, &route, &error);
    if (result == 0)
        result = refuse_mistaken_target(target, &error);
    if (result == 0 && prints)
        result = operands_refuse_landing(&rule, "standard output", &error);
    if (result == 0 && text_equal(source, "-"))
        result = error_set(&error, "standard input cannot be copied; save it to a file first, or "
                                   "write ./- for a file of that name");
    int status =
        result < 0 ? command_fail(EXIT_USAGE, &error) : carry_out(settings, &route, prints);
    route_free(&route);
    rule_free(&rule);
    return status;
}

int command_cp(int count, char **words)
{
    (void)count;
    struct settings settings;
    AUTO_STRINGS struct strings operands = {0};
    struct error error;
    int status;
    if (operands_read(words, "directories are always copied whole", &settings, &operands, &error) <
        0)
        status = command_fail(EXIT_USAGE, &error);
    else if (operands.count != 2 || !*operands.items[1])
        status = command_misused("cp", "give one source and one destination, and quote a glob");
    else
        status = parse_and_copy(&settings, operands.items[0], operands.items[1]);
    settings_free(&settings);
    return caught_signal ? script_exit_like(W_EXITCODE(0, caught_signal)) : status;
}
