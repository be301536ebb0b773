#include "engine/source/walk.h"

#include "common/clock.h"
#include "common/path.h"
#include "engine/source/from_list.h"
#include "engine/source/links.h"
#include "engine/source/vanished.h"
#include "engine/target/atomic_write.h"
#include "engine/transfer/item_space.h"
#include "fs/digest.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define FINE_TICK 0.02

struct visit {
    struct task task;
    char *name;
    struct stat status;
};

static uint64_t visit_directory(struct task *task);

static void submit_visit(struct active_transfer *active, const char *name)
{
    struct visit *visit = memory_new(sizeof(*visit));
    *visit = (struct visit){{.run = visit_directory}, text_copy(name)};
    active_submit(active, &visit->task, PRIORITY_LISTING);
}

static void note_vanished(struct active_transfer *active, const char *name)
{
    AUTO_FREE char *path = path_join(active->route->source.path, name);
    /* Beside a running script that is no news. */
    if (active->transfer->lane == LANE_USUAL)
        active_note_once(active, "skipped %s: it vanished", path);
}

void walk_miss(struct active_transfer *active, const char *name)
{
    if (active->vanished)
        vanished_add(active->vanished, name);
    else
        note_vanished(active, name);
}

int walk_check_whole(struct active_transfer *active, struct error *error)
{
    if (!active->vanished)
        return 0;
    const struct strings *names = vanished_judge(active->vanished, error);
    for (size_t i = 0; names && i < names->count; i++)
        note_vanished(active, names->items[i]);
    return names ? 0 : -1;
}

static unsigned char type_of(DIR *listing, const struct dirent *child)
{
    struct stat status;
    if (child->d_type != DT_UNKNOWN ||
        fstatat(dirfd(listing), child->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return child->d_type;
    return (unsigned char)IFTODT(status.st_mode);
}

static void tell_entered(struct active_transfer *active, const char *name,
                         const struct stat *status)
{
    const struct transfer_hooks *hooks = active->transfer->hooks;
    if (hooks && hooks->entered)
        hooks->entered(active->transfer, name, status);
}

static void enter_link(struct active_transfer *active, const char *name)
{
    if (!selection_enters(&active->route->selection, name))
        return;
    tell_entered(active, name, NULL);
    if (active->sink->expect_link_replaced && !active->packing)
        active->sink->expect_link_replaced(active, name);
    submit_visit(active, name);
}

static void offer_file(struct active_transfer *active, const char *name)
{
    if (active->packing) {
        active->add_to_archive(active, name);
        return;
    }
    item_submit(item_new(active, name));
    pool_keep_up(active->pool);
}

/* Returns whether the child will bring its directory into being at the target. */
static bool offer(struct active_transfer *active, const struct visit *visit, DIR *listing,
                  const struct dirent *child)
{
    const struct selection *selection = &active->route->selection;
    if (text_equal(child->d_name, ".") || text_equal(child->d_name, "..") ||
        atomic_write_is_temporary(child->d_name))
        return false;
    AUTO_FREE char *name = path_join(visit->name, child->d_name);
    unsigned char type = type_of(listing, child);
    if (type == DT_DIR) {
        if (text_equal(name, active->own_target) || !selection_enters(selection, name))
            return false;
        if (active->vanished)
            vanished_watch(active->vanished, name, child, &visit->status);
        submit_visit(active, name);
        return selection_wants(selection, name, true);
    }
    bool wanted = selection_wants(selection, name, false);
    /* Other links become items, which many workers look at side by side. */
    if (type == DT_LNK && (active->packing || !wanted) && selection_enters(selection, name) &&
        links_is_tree(active->links, name)) {
        enter_link(active, name);
        return selection_wants(selection, name, true);
    }
    if (!wanted)
        return false;
    offer_file(active, name);
    return true;
}

static void offer_empty_directory(struct active_transfer *active, const char *name)
{
    const struct selection *selection = &active->route->selection;
    bool wanted = *name ? selection_wants(selection, name, true)
                        : active->sink->is_file_system && !active_needs_match(active);
    if (wanted)
        item_submit(item_new_directory(active, name));
}

static int read_directory(struct active_transfer *active, struct visit *visit, struct error *error)
{
    AUTO_FREE char *path = path_join(active->route->source.path, visit->name);
    DIR *listing = opendir(path);
    if (!listing && errno == ENOENT) {
        walk_miss(active, visit->name);
        return 0;
    }
    if (!listing)
        return error_system(error, "cannot read %s", path);
    if (active->packing && *visit->name &&
        selection_wants(&active->route->selection, visit->name, true))
        active->add_to_archive(active, visit->name);
    if (fstat(dirfd(listing), &visit->status) == 0 && active->sink->expect_directory &&
        !active->packing)
        active->sink->expect_directory(active, visit->name, &visit->status);
    tell_entered(active, visit->name, &visit->status);
    bool populated = false;
    const struct dirent *child;
    while (errno = 0, !active->run->cancelled && (child = readdir(listing)))
        populated |= offer(active, visit, listing, child);
    int result = errno ? error_system(error, "cannot read %s", path) : 0;
    /* readdir() takes the removal of its directory for the end of it. */
    struct stat now;
    bool is_removed = active->vanished && fstat(dirfd(listing), &now) == 0 && now.st_nlink == 0 &&
                      visit->status.st_nlink > 0;
    closedir(listing);
    if (is_removed)
        walk_miss(active, visit->name);
    if (!populated && !is_removed && result == 0 && !active->packing)
        offer_empty_directory(active, visit->name);
    return result;
}

static uint64_t visit_directory(struct task *task)
{
    struct visit *visit = (struct visit *)task;
    struct error error;
    if (read_directory(task->owner, visit, &error) < 0)
        active_fail(task->owner, &error);
    free(visit->name);
    free(visit);
    return TASK_UNMEASURED;
}

void walk_source(struct active_transfer *active)
{
    const struct route *route = active->route;
    struct stat status;
    struct error error;
    bool exists = stat(route->source.path, &status) == 0;
    if (exists && !S_ISDIR(status.st_mode) && route->selection.must_be_directory) {
        exists = false;
        errno = ENOTDIR;
    }
    if (!exists) {
        error_system(&error, "cannot read %s", route->source.path);
        (error.kind == ERROR_ABSENT ? active_absent : active_fail)(active, &error);
    } else if (!S_ISDIR(status.st_mode)) {
        offer_file(active, "");
    } else {
        AUTO_FREE char *root = path_resolve(route->source.path, NULL);
        AUTO_FREE char *own = active->transfer->scratch ? path_parent(active->transfer->scratch)
                                                        : text_copy(active->directory_target);
        active->source_exists = !active_needs_match(active);
        active->own_target = text_copy(active->sink->is_file_system ? path_below(root, own) : NULL);
        /* A script may tidy up its own outputs while they are pushed. */
        if (route->rule->kind != RULE_OUT)
            active->vanished = vanished_new(route->source.path, &status);
        submit_visit(active, "");
    }
}

static enum admission pass_over(struct item *item, const char *reason, struct error *error)
{
    if (!*item->entry.name || item->is_pinned || item->active->route->selection.list)
        return error_set(error, "cannot copy %s: %s", item->entry.source, reason);
    item->active->source_exists = true;
    active_note_once(item->active, "skipped %s: %s", item->entry.source, reason);
    return ADMIT_SKIP;
}

static enum admission pass_over_vanished(struct item *item, struct error *error)
{
    struct active_transfer *active = item->active;
    if (active->route->selection.list && !item->is_pinned)
        return from_list_miss(active, item->entry.name, error) < 0 ? ADMIT_FAIL : ADMIT_SKIP;
    /* A manifest's directories were not listed by us, so none of them counts as temporary. */
    if (!*item->entry.name || active->transfer->manifest) {
        AUTO_FREE char *directory = path_parent(item->entry.source);
        if (*item->entry.name && !path_is_directory(directory))
            return error_set(error, "cannot copy %s: %s was renamed or removed", item->entry.source,
                             directory);
        return pass_over(item, "it vanished", error);
    }
    active->source_exists = true;
    walk_miss(active, item->entry.name);
    return ADMIT_SKIP;
}

/* File times advance in ticks, so a second write within the same one would keep the version. */
static void wait_for_next_tick(const struct stat *status)
{
    double tick = status->st_ctim.tv_nsec == 0 ? 1 + FINE_TICK : FINE_TICK;
    double age =
        clock_wall() - (double)status->st_ctim.tv_sec - (double)status->st_ctim.tv_nsec / 1e9;
    if (age >= 0 && age < tick)
        clock_sleep(tick - age);
}

/* A file that has only been appended to since it was listed is copied up to the size that it had.
 */
static enum admission check_version(struct item *item, struct error *error)
{
    struct entry *entry = &item->entry;
    const struct stat *status = &entry->status;
    uint64_t size = entry->kind == ENTRY_FILE ? (uint64_t)status->st_size : 0;
    AUTO_FREE char *version = entry_file_version(status);
    if (item_is_cached(item))
        wait_for_next_tick(status);
    if (!item->is_pinned) {
        entry->size = size;
        text_replace(&entry->version, text_copy(version));
    } else if (size > entry->size && item->active->transfer->tolerate_growth && item->sample &&
               digest_of_ends(entry->source, entry->size) == item->sample) {
        item->active->engine->note("%s is still growing; copying its first %s", entry->source,
                                   units_size(entry->size).text);
    } else if (!text_equal(version, entry->version)) {
        return error_set(error, "%s changed after it was listed, so the nodes would differ",
                         entry->source);
    }
    return ADMIT_MOVE;
}

static enum admission inspect_link(struct item *item, struct error *error)
{
    struct entry *entry = &item->entry;
    struct link_plan plan;
    if (links_plan(item->active->links, entry->name, &entry->status, &plan, error) < 0)
        return ADMIT_FAIL;
    entry->link_text = plan.text;
    if (plan.form == LINK_VANISHED)
        return pass_over_vanished(item, error);
    if (plan.form == LINK_LEFT_OUT)
        return pass_over(item, plan.reason, error);
    if (plan.form == LINK_AS_TREE) {
        enter_link(item->active, entry->name);
        return ADMIT_SKIP;
    }
    entry->status = plan.status;
    return ADMIT_MOVE;
}

enum admission walk_inspect(struct item *item, struct error *error)
{
    struct entry *entry = &item->entry;
    struct stat *status = &entry->status;
    if (entry->kind == ENTRY_DIRECTORY)
        return ADMIT_MOVE;
    text_replace(&entry->link_text, NULL);
    /* A link that a rule or its list names is followed, and so is one to an archive. */
    bool is_listed = item->active->route->selection.list != NULL;
    bool follows = !*entry->name || entry->is_archive || is_listed;
    if (fstatat(AT_FDCWD, entry->source, status, follows ? 0 : AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno != ENOENT && errno != ELOOP && errno != ENOTDIR)
            return error_system(error, "cannot read %s", entry->source);
        return follows && lstat(entry->source, status) == 0
                   ? pass_over(item, "it is a link to nothing", error)
                   : pass_over_vanished(item, error);
    }
    enum admission admission = S_ISLNK(status->st_mode) ? inspect_link(item, error) : ADMIT_MOVE;
    if (admission != ADMIT_MOVE)
        return admission;
    if (S_ISDIR(status->st_mode) && is_listed) {
        entry->kind = ENTRY_DIRECTORY;
        return from_list_check_directory(entry->source, error) < 0 ? ADMIT_FAIL : ADMIT_MOVE;
    }
    if (S_ISDIR(status->st_mode))
        return pass_over(item, "it is a directory, where a file was expected", error);
    if (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode))
        return pass_over(item, "it is a socket, a pipe or a device", error);
    entry->kind = S_ISLNK(status->st_mode) ? ENTRY_LINK : ENTRY_FILE;
    return check_version(item, error);
}
