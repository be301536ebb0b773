/* sstage ls: lists a source. */
#include "cli/commands.h"
#include "cli/operands.h"
#include "common/message.h"
#include "engine/directory.h"
#include "engine/engine.h"
#include "engine/stall.h"
#include "job/services/credential_broker.h"
#include "job/services/pin_broker.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct found {
    struct directory files;
    pthread_mutex_t lock;
};

static void print_entries(const struct directory *directory)
{
    for (size_t i = 0; i < directory->count; i++) {
        const struct directory_entry *entry = &directory->entries[i];
        AUTO_FREE char *name = text_printable(entry->name);
        if (S_ISREG(entry->mode))
            printf("%" PRIu64 "\t%s\n", entry->size, name);
        else
            printf("-\t%s%s\n", name, S_ISDIR(entry->mode) ? "/" : "");
    }
}

static enum admission collect(struct transfer *transfer, const struct entry *entry,
                              struct error *error)
{
    (void)error;
    static const mode_t TYPES[] = {
        [ENTRY_FILE] = S_IFREG, [ENTRY_LINK] = S_IFLNK, [ENTRY_DIRECTORY] = S_IFDIR};
    struct found *found = transfer->context;
    if (!*entry->name && entry->kind == ENTRY_DIRECTORY)
        return ADMIT_SKIP;
    char *name = *entry->name ? text_copy(entry->name) : location_name(&transfer->route->source);
    pthread_mutex_lock(&found->lock);
    *ARRAY_APPEND(found->files.entries, found->files.count) =
        (struct directory_entry){name, TYPES[entry->kind], entry->size};
    pthread_mutex_unlock(&found->lock);
    return ADMIT_MOVE;
}

/* What a rule would move: the one file, or all that its glob and filters choose, at any depth. */
static int list_selection(struct engine *engine, const struct route *route, struct error *error)
{
    static const struct transfer_hooks HOOKS = {.admit = collect};
    struct found found = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct transfer transfer = {route, TRANSFER_LIST, &HOOKS, &found};
    int result = engine_run(engine, &transfer, 1, error);
    directory_sort(&found.files);
    if (result == 0)
        print_entries(&found.files);
    directory_free(&found.files);
    return result;
}

static int list(struct engine *engine, const struct route *route, struct error *error)
{
    const struct selection *selection = &route->selection;
    AUTO_FREE char *name = location_name(&route->source);
    if (!*name && !selection->list && !location_can(&route->source, SCHEME_LISTS))
        return error_set(error, "a web or FTP server cannot be listed; name a file");
    if (stall_check_route(engine, route, error) < 0)
        return -1;
    struct directory directory = {0};
    /* One who may not list can still be shown a file, and hears of the refusal otherwise. */
    if (location_can(&route->source, SCHEME_LISTS) && !selection_picks(selection) &&
        selection->exclude.count == 0 && directory_read(engine, route, "", &directory, error) < 0 &&
        error->kind != ERROR_DENIED && error->kind != ERROR_ABSENT)
        return -1;
    print_entries(&directory);
    int result = directory.exists ? 0 : list_selection(engine, route, error);
    directory_free(&directory);
    return result;
}

static int parse_and_list(const struct settings *settings, const char *source)
{
    /* Never freed: the exit ends its threads and connections sooner than we could. */
    static struct engine engine;
    struct error error;
    struct rule rule;
    struct route route;
    int result = operands_route(source, NO_TARGET, &rule, &route, &error);
    if (result == 0)
        result = rule_option(&rule, OPTION_SHA256)
                     ? error_set(&error, "'sha256' does nothing for a listing")
                     : operands_refuse_landing(&rule, "a listing", &error);
    int status = result < 0 ? command_fail(EXIT_USAGE, &error) : EXIT_SUCCESS;
    if (result == 0) {
        engine_init(&engine, settings, message);
        credential_broker_use_agent(engine.stores.keyring);
        pin_broker_use_agent(&engine.stores.pins);
        if (list(&engine, &route, &error) < 0 || ((fflush(stdout) < 0 || ferror(stdout)) &&
                                                  error_system(&error, "cannot write the list")))
            status = command_fail(EXIT_FAILURE, &error);
    }
    route_free(&route);
    rule_free(&rule);
    return status;
}

int command_ls(int count, char **words)
{
    (void)count;
    struct settings settings;
    AUTO_STRINGS struct strings operands = {0};
    struct error error;
    int status;
    if (operands_read(words, "sizes are always shown, and 'SOURCE/**' lists every depth", &settings,
                      &operands, &error) < 0)
        status = command_fail(EXIT_USAGE, &error);
    else if (operands.count != 1)
        status = command_misused("ls", "give one source, and quote a glob");
    else
        status = parse_and_list(&settings, operands.items[0]);
    settings_free(&settings);
    return status;
}
