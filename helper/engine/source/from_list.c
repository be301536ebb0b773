#include "engine/source/from_list.h"

#include "common/path.h"
#include "fs/tree.h"
#include "plan/list_text.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Returns false, with errno set, if it is no directory. */
static bool enter(struct active_transfer *active, const char *name)
{
    const struct transfer_hooks *hooks = active->transfer->hooks;
    AUTO_FREE char *path = path_join(active->route->source.path, name);
    struct stat status;
    errno = ENOTDIR;
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return false;
    if (active->sink->expect_directory && !active->packing)
        active->sink->expect_directory(active, name, &status);
    if (hooks && hooks->entered)
        hooks->entered(active->transfer, name, &status);
    return true;
}

/* Those that the name before it does not have. */
static void enter_directories(struct active_transfer *active, const char *name, const char *before)
{
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++) {
        size_t length = (size_t)(slash - name);
        AUTO_FREE char *directory = text_slice(name, length);
        if (strncmp(name, before, length + 1) != 0)
            enter(active, directory);
    }
}

int from_list_check_directory(const char *path, struct error *error)
{
    return tree_has_files(path) ? error_set(error, "%s is a directory; " LIST_FILES_ADVICE, path)
                                : 0;
}

static void offer(struct active_transfer *active, const char *name)
{
    if (!active->packing) {
        struct item *item = item_new(active, name);
        item->is_unseen = true;
        item_submit(item);
        pool_keep_up(active->pool);
        return;
    }
    AUTO_FREE char *path = path_join(active->route->source.path, name);
    struct error error;
    struct stat status = {0};
    bool is_missing = stat(path, &status) < 0 && (errno == ENOENT || errno == ENOTDIR);
    if ((is_missing && from_list_miss(active, name, &error) < 0) ||
        (S_ISDIR(status.st_mode) && from_list_check_directory(path, &error) < 0))
        active_fail(active, &error);
    else if (!is_missing)
        active->add_to_archive(active, name);
}

/* Only an output's list may be absent with its files: the script writes both. */
static int read_names(struct active_transfer *active, struct strings *names)
{
    const struct route *route = active->route;
    struct error error;
    if (route_read_list(route, &error) == 0) {
        file_list_copy_names(route->selection.list, names);
        return 0;
    }
    if (route->rule->kind != RULE_OUT || error.kind != ERROR_ABSENT) {
        error.kind = ERROR_FAILED;
        active_fail(active, &error);
        return -1;
    }
    if (*rule_option(route->rule, OPTION_FILES) != '/')
        error_append(&error,
                     "; an output's list is taken from $STAGE_DIR, unless its path is absolute");
    active_absent(active, &error);
    return -1;
}

void from_list_submit(struct active_transfer *active)
{
    AUTO_STRINGS struct strings names = {0};
    if (read_names(active, &names) < 0)
        return;
    if (active->source->is_file_system && !enter(active, "")) {
        struct error error;
        error_system(&error, "cannot read %s", active->route->source.path);
        (error.kind == ERROR_ABSENT ? active_absent : active_fail)(active, &error);
        return;
    }
    const char *before = "";
    for (size_t i = 0; i < names.count && !active->run->cancelled; i++) {
        if (!selection_wants(&active->route->selection, names.items[i], false))
            continue;
        if (active->source->is_file_system)
            enter_directories(active, names.items[i], before);
        offer(active, before = names.items[i]);
    }
}

/* As when `find DIR` wrote the list. Passing over these would leave all of the files behind. */
static bool starts_above_root(const struct active_transfer *active, const char *name)
{
    const char *root = active->route->source.path;
    for (const char *slash = root;
         active->source->is_file_system && (slash = strchr(slash, '/'));) {
        const char *below = path_below(++slash, name);
        AUTO_FREE char *path = below && *slash ? path_join(root, below) : NULL;
        if (path && access(path, F_OK) == 0)
            return true;
    }
    return false;
}

static int refuse(const struct active_transfer *active, const char *name, struct error *error)
{
    const struct location *source = &active->route->source;
    AUTO_FREE char *root = location_url(source, source->path);
    bool repeats_root = starts_above_root(active, name) ||
                        (*source->path && path_below(path_name(source->path), name));
    return error_set(error, "%s names '%s', which is not in %s; %s",
                     file_list_path(active->route->selection.list), name, root,
                     repeats_root ? "its paths must be relative to that"
                     : strpbrk(name, ",;\t")
                         ? "a list has one column; correct it, or add 'optional'"
                         : "correct the list, or add 'optional'");
}

int from_list_miss(struct active_transfer *active, const char *name, struct error *error)
{
    const struct rule *rule = active->route->rule;
    /* Beside a running script, the file may be still to come. */
    if (active->transfer->lane != LANE_USUAL)
        return 0;
    /* The other outputs are worth delivering, but not an archive that lacks one. */
    if ((!rule_option(rule, OPTION_OPTIONAL) && (rule->kind != RULE_OUT || active->packing)) ||
        starts_above_root(active, name))
        return refuse(active, name, error);
    pthread_mutex_lock(&active->run->lock);
    if (active->missing_count++ == 0 || strcmp(name, active->first_missing) < 0)
        text_replace(&active->first_missing, text_copy(name));
    pthread_mutex_unlock(&active->run->lock);
    return 0;
}

int from_list_conclude(struct active_transfer *active, struct error *error)
{
    const struct rule *rule = active->route->rule;
    if (active->missing_count == 0 ||
        (rule->kind == RULE_OUT && active->transfer->mode != TRANSFER_MOVE))
        return 0;
    if (!rule_option(rule, OPTION_OPTIONAL))
        return refuse(active, active->first_missing, error);
    active_note_once(active, "passed over %s of %s, absent: %s%s",
                     units_files(active->missing_count).text,
                     file_list_path(active->route->selection.list), active->first_missing,
                     active->missing_count > 1 ? ", ..." : "");
    return 0;
}
