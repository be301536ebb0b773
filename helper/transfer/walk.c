#include "transfer/walk.h"

#include "common/clock.h"
#include "common/path.h"
#include "transfer/item_room.h"
#include "transfer/landing.h"
#include "transfer/pack.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define FINE_TICK 0.02

struct visit {
    struct task task;
    char *name;
    char *avoid; /* the name of the target itself, if it lies within the source */
};

static uint64_t visit_directory(struct task *task);

static void submit_visit(struct flow *flow, const char *name, const char *avoid)
{
    struct visit *visit = memory_new(sizeof(*visit));
    *visit = (struct visit){{.run = visit_directory}, text_copy(name), text_copy(avoid)};
    flow_submit(flow, &visit->task, LANE_LISTING);
}

static bool is_directory(DIR *listing, const struct dirent *child)
{
    struct stat status;
    if (child->d_type != DT_UNKNOWN)
        return child->d_type == DT_DIR;
    return fstatat(dirfd(listing), child->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

static void offer_file(struct flow *flow, const char *name)
{
    if (flow->packing) {
        packing_add(flow, name);
        return;
    }
    item_submit(item_new(flow, name));
    pool_keep_up(flow->pool);
}

/* Returns whether the child will bring its directory into being at the target. */
static bool offer(struct flow *flow, const struct visit *visit, DIR *listing,
                  const struct dirent *child)
{
    const struct selection *selection = &flow->route->selection;
    if (text_equal(child->d_name, ".") || text_equal(child->d_name, "..") ||
        landing_is_temporary(child->d_name))
        return false;
    AUTO_FREE char *name = path_join(visit->name, child->d_name);
    if (is_directory(listing, child)) {
        if (text_equal(name, visit->avoid) || !selection_enters(selection, name))
            return false;
        submit_visit(flow, name, visit->avoid);
        return selection_wants(selection, name, true);
    }
    if (!selection_wants(selection, name, false))
        return false;
    offer_file(flow, name);
    return true;
}

static void offer_empty_directory(struct flow *flow, const char *name)
{
    const struct selection *selection = &flow->route->selection;
    bool wanted =
        *name ? selection_wants(selection, name, true) : flow->landing && !flow_needs_match(flow);
    if (wanted)
        item_submit(item_new_directory(flow, name));
}

static int read_directory(struct flow *flow, const struct visit *visit, struct error *error)
{
    AUTO_FREE char *path = path_join(flow->route->source.path, visit->name);
    DIR *listing = opendir(path);
    if (!listing && errno == ENOENT) {
        flow->engine->note("skipped %s: it vanished", path);
        return 0;
    }
    if (!listing)
        return error_system(error, "cannot read %s", path);
    struct stat status;
    if (flow->packing && *visit->name &&
        selection_wants(&flow->route->selection, visit->name, true))
        packing_add(flow, visit->name);
    if (flow->landing && !flow->packing && fstat(dirfd(listing), &status) == 0)
        landing_expect_directory(flow->landing, visit->name, &status);
    bool populated = false;
    const struct dirent *child;
    while (errno = 0, !flow->cancelled && (child = readdir(listing)))
        populated |= offer(flow, visit, listing, child);
    int result = errno ? error_system(error, "cannot read %s", path) : 0;
    closedir(listing);
    if (!populated && result == 0 && !flow->packing)
        offer_empty_directory(flow, visit->name);
    return result;
}

static uint64_t visit_directory(struct task *task)
{
    struct visit *visit = (struct visit *)task;
    struct error error;
    if (read_directory(task->owner, visit, &error) < 0)
        flow_fail(task->owner, &error);
    free(visit->name);
    free(visit->avoid);
    free(visit);
    return TASK_UNMEASURED;
}

void walk_source(struct flow *flow)
{
    const struct route *route = flow->route;
    struct stat status;
    struct error error;
    bool exists = stat(route->source.path, &status) == 0;
    if (exists && !S_ISDIR(status.st_mode) && route->selection.must_be_directory) {
        exists = false;
        errno = ENOTDIR;
    }
    if (!exists) {
        error_system(&error, "cannot read %s", route->source.path);
        (error.kind == ERROR_ABSENT ? flow_absent : flow_fail)(flow, &error);
    } else if (!S_ISDIR(status.st_mode)) {
        offer_file(flow, "");
    } else {
        AUTO_FREE char *root = path_resolve(route->source.path, NULL);
        AUTO_FREE char *own = flow->transfer->scratch ? path_parent(flow->transfer->scratch)
                                                      : text_copy(flow->directory_target);
        flow->source_exists = !flow_needs_match(flow);
        submit_visit(flow, "", flow->landing ? path_below(root, own) : NULL);
    }
}

static enum admission pass_over(struct item *item, const char *reason, struct error *error)
{
    if (!*item->entry.name || item->is_pinned)
        return error_set(error, "cannot copy %s: %s", item->entry.source, reason);
    item->flow->source_exists = true;
    item->flow->engine->note("skipped %s: %s", item->entry.source, reason);
    return ADMIT_SKIP;
}

/* File times advance in ticks, so a second write within the same one would keep the version. */
static void let_settle(const struct stat *status)
{
    double tick = status->st_ctim.tv_nsec == 0 ? 1 + FINE_TICK : FINE_TICK;
    double age =
        clock_wall() - (double)status->st_ctim.tv_sec - (double)status->st_ctim.tv_nsec / 1e9;
    if (age >= 0 && age < tick)
        clock_sleep(tick - age);
}

/* A file that has grown since it was listed may still be copied up to the size that it had. */
static enum admission check_version(struct item *item, struct error *error)
{
    struct entry *entry = &item->entry;
    const struct stat *status = &entry->status;
    uint64_t size = entry->kind == ENTRY_FILE ? (uint64_t)status->st_size : 0;
    AUTO_FREE char *version = entry_file_version(status);
    if (item_is_cached(item))
        let_settle(status);
    if (!item->is_pinned) {
        entry->size = size;
        text_replace(&entry->version, text_copy(version));
    } else if (size > entry->size && item->flow->transfer->tolerate_growth) {
        item->flow->engine->note("%s is still growing; copying its first %s", entry->source,
                                 units_size(entry->size).text);
    } else if (!text_equal(version, entry->version)) {
        return error_set(error, "%s changed after it was listed, so the nodes would differ",
                         entry->source);
    }
    return ADMIT_MOVE;
}

enum admission walk_inspect(struct item *item, struct error *error)
{
    struct entry *entry = &item->entry;
    struct stat *status = &entry->status;
    if (entry->kind == ENTRY_DIRECTORY)
        return ADMIT_MOVE;
    /* A link that a rule names itself is followed, and so is any link on its way to a store. */
    bool follows = !*entry->name || !item->flow->landing || entry->is_archive;
    if (fstatat(AT_FDCWD, entry->source, status, follows ? 0 : AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno != ENOENT && errno != ELOOP && errno != ENOTDIR)
            return error_system(error, "cannot read %s", entry->source);
        bool is_link = lstat(entry->source, status) == 0;
        return pass_over(item, is_link ? "it is a link to nothing" : "it vanished", error);
    }
    if (S_ISDIR(status->st_mode))
        return pass_over(item, "it is a link to a directory, which a store cannot hold", error);
    if (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode))
        return pass_over(item, "it is a socket, a pipe or a device", error);
    entry->kind = S_ISLNK(status->st_mode) ? ENTRY_LINK : ENTRY_FILE;
    return check_version(item, error);
}
