#include "job/stage_out/delete.h"

#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "engine/target/atomic_write.h"
#include "engine/target_ops.h"
#include "fs/tree.h"
#include "job/changes/baseline.h"
#include "job/changes/changes.h"
#include "job/changes/destination.h"
#include "job/changes/exclusion.h"
#include "job/snapshot/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct remover {
    struct job *job;
    size_t rule;
    const struct route *route;
    const struct rule_changes *changes;
    enum action action;
    const struct strings *names;
    pthread_mutex_t lock;
    struct strings directories; /* on a file system, below the target: they may be empty now */
    uint64_t count;
};

static int remove_one(struct remover *remover, const char *name, const char *path,
                      bool is_directory, struct error *error)
{
    bool on_file_system = remover->route->target.scheme == SCHEME_FILE;
    AUTO_FREE char *key = text_format("%s%s", path, is_directory ? "/" : "");
    if (!(is_directory && on_file_system) &&
        target_remove_path(&remover->job->engine, remover->route, key, error) < 0)
        return -1;
    pthread_mutex_lock(&remover->lock);
    remover->count += !is_directory;
    if (on_file_system)
        strings_take(&remover->directories, is_directory ? text_copy(name) : path_parent(name));
    pthread_mutex_unlock(&remover->lock);
    return 0;
}

static int last_first(const void *left, const void *right)
{
    return strcmp(*(char *const *)right, *(char *const *)left);
}

/* Whether the rule's source has a directory of this name, with no link on the way to it. */
static bool has_directory(const struct job *job, size_t rule, const char *name)
{
    const struct snapshot_rule *taken = job->tracking.changes->rules[rule].taken;
    if (taken)
        return S_ISDIR(snapshot_type_of(taken, name));
    AUTO_FREE char *root = path_resolve(job->plan.routes[rule].source.path, NULL);
    AUTO_FREE char *path = path_join(root, name);
    AUTO_FREE char *real = realpath(path, NULL);
    return text_equal(real, path) && path_is_directory(path);
}

/* A directory goes if it is empty, and gone from scratch too. The one that stays is synced. */
static int settle_directories(struct remover *remover, struct error *error)
{
    struct strings *names = &remover->directories;
    if (names->count > 0)
        qsort(names->items, names->count, sizeof(char *), last_first);
    for (size_t i = 0; i < names->count; i++) {
        if (i > 0 && text_equal(names->items[i], names->items[i - 1]))
            continue;
        AUTO_FREE char *path = path_join(remover->changes->target, names->items[i]);
        for (const char *name; *(name = path_below(remover->changes->target, path)) &&
                               !has_directory(remover->job, remover->rule, name) &&
                               (rmdir(path) == 0 || errno == ENOENT);)
            text_replace(&path, path_parent(path));
        if (!path_is_directory(path))
            text_replace(&path, path_parent(path));
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL)
            return error_system(error, "cannot sync %s", path);
    }
    return 0;
}

static int run(struct remover remover, size_t size, indexed_work *work, uint64_t *count,
               struct error *error)
{
    struct job *job = remover.job;
    remover.route = &job->plan.routes[remover.rule];
    remover.changes = &job->tracking.changes->rules[remover.rule];
    int result = engine_for_each(&job->engine, remover.route, size, work, &remover, error);
    if (result == 0)
        result = settle_directories(&remover, error);
    *count += remover.count;
    strings_free(&remover.directories);
    journal_flush(&job->journal);
    return result;
}

static int remove_removed(void *context, size_t index, struct error *error)
{
    struct remover *remover = context;
    struct job *job = remover->job;
    const struct change *change = &remover->changes->files[index];
    if (change->action != remover->action)
        return 0;
    struct baseline baseline = *baselines_find(job->tracking.baselines, change->key);
    bool is_directory = change->kind == ENTRY_DIRECTORY;
    struct destination found = {.finding = FOUND_KNOWN};
    if (!is_directory &&
        destination_look(job, remover->route, baseline.remote, &baseline, &found, error) < 0)
        return error_prefix(error, "delete");

    if (found.finding == FOUND_OTHER || found.finding == FOUND_COPIED) {
        AUTO_FREE char *url = location_url(&remover->route->target, baseline.remote);
        if (rule_deletion(remover->route->rule) != DELETE_ALL)
            message("%s stays: the script removed it, but it has changed there since", url);
    } else if (found.finding == FOUND_KNOWN &&
               remove_one(remover, change->name, baseline.remote, is_directory, error) < 0) {
        return -1;
    }
    baseline.flags |= BASELINE_REMOVED;
    baseline.is_delivered = true;
    baseline.rule = (uint32_t)remover->rule;
    baseline.fingerprint = JOURNAL_UNSETTLED;
    baseline_record(&job->journal, &baseline);
    return 0;
}

int delete_removed(struct job *job, size_t rule, bool first, uint64_t *count, struct error *error)
{
    struct remover remover = {job, rule, .action = first ? ACTION_REMOVE_FIRST : ACTION_REMOVE,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    return run(remover, job->tracking.changes->rules[rule].count, remove_removed, count, error);
}

static int remove_extra(void *context, size_t index, struct error *error)
{
    struct remover *remover = context;
    const char *listed = remover->names->items[index];
    bool is_directory = text_ends(listed, "/");
    AUTO_FREE char *name = text_slice(listed, strlen(listed) - is_directory);
    AUTO_FREE char *path = path_join(remover->changes->target, name);
    /* Another node has replaced the file by a directory since it was listed. */
    struct stat status;
    if (!is_directory && remover->route->target.scheme == SCHEME_FILE &&
        lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return 0;
    return remove_one(remover, name, path, is_directory, error);
}

int delete_extra(struct job *job, size_t rule, const struct strings *names, uint64_t *count,
                 struct error *error)
{
    struct remover remover = {job, rule, .names = names, .lock = PTHREAD_MUTEX_INITIALIZER};
    return run(remover, names->count, remove_extra, count, error);
}

struct search {
    struct job *job;
    size_t rule;
    const struct u64_map *sent;
    struct exclusions exclusions;
    char *report; /* the file of --stage-report */
    struct extra_files *extra;
    struct strings mounted; /* the sources of mounts in the same store */
};

/* Another rule's outputs are not extra, even if that rule is not being sent now. */
static bool is_other_rules(const struct search *search, const char *path, uint64_t key)
{
    const struct job *job = search->job;
    const struct rule_changes *own = &job->tracking.changes->rules[search->rule];
    const struct baseline *baseline = baselines_find(job->tracking.baselines, key);
    if (baseline && baseline->is_delivered && baseline->rule != search->rule)
        return true;
    for (size_t i = 0; i < job->plan.count; i++) {
        const struct rule_changes *other = &job->tracking.changes->rules[i];
        const char *inside = job->plan.expanded.rules[i].kind == RULE_OUT && !other->is_listed
                                 ? path_below(own->place, other->place)
                                 : NULL;
        const char *name = inside ? path_below(other->target, path) : NULL;
        if (name && (*inside || text_equal(name, path_name(job->plan.routes[i].source.path))))
            return true;
    }
    return false;
}

/* The script never saw what an input's filters left out of this place. */
static bool was_filtered_out(const struct search *search, const char *path, bool is_directory)
{
    const struct job *job = search->job;
    const char *place = job->tracking.changes->rules[search->rule].place;
    for (size_t i = 0; i < job->plan.count; i++) {
        const struct rule_changes *input = &job->tracking.changes->rules[i];
        bool returns =
            job->plan.expanded.rules[i].kind == RULE_IN && text_equal(input->place, place);
        const char *name = returns ? path_below(input->target, path) : NULL;
        if (name && !selection_wants(&job->plan.routes[i].selection, name, is_directory))
            return true;
    }
    return false;
}

/* The job holds no copy of what it has mounted. */
static void find_mounted(struct search *search)
{
    const struct job_plan *plan = &search->job->plan;
    const struct location *target = &plan->routes[search->rule].target;
    for (const struct route *route = plan->routes; route < plan->routes + plan->count; route++)
        if (rule_option(route->rule, OPTION_MOUNT) && route->source.scheme == target->scheme &&
            text_equal(FIRST_OF(route->source.bucket, ""), FIRST_OF(target->bucket, "")))
            strings_take(&search->mounted, target->scheme == SCHEME_FILE
                                               ? path_resolve(route->source.path, NULL)
                                               : text_copy(route->source.path));
}

static bool is_mounted(const struct search *search, const char *path)
{
    for (size_t i = 0; i < search->mounted.count; i++)
        if (path_below(search->mounted.items[i], path))
            return true;
    return false;
}

static bool is_in_the_way(const struct search *search, const char *path, const char *name,
                          bool is_directory)
{
    const struct route *route = &search->job->plan.routes[search->rule];
    if (!is_directory && has_directory(search->job, search->rule, name))
        return true;
    size_t shortest = strlen(path) - strlen(name);
    AUTO_FREE char *above = is_directory ? text_copy(path) : path_parent(path);
    for (; strlen(above) > shortest; text_replace(&above, path_parent(above)))
        if (u64_map_get(search->sent, baseline_key(route, above, false)))
            return true;
    return false;
}

static void consider(struct search *search, const char *path, bool is_directory)
{
    const struct route *route = &search->job->plan.routes[search->rule];
    const char *name = path_below(search->job->tracking.changes->rules[search->rule].target, path);
    uint64_t key = baseline_key(route, path, is_directory);
    if (!name || !*name || u64_map_get(search->sent, key) ||
        !selection_wants(&route->selection, name, is_directory) ||
        exclusions_find_reserved(&search->exclusions, path) != NOT_EXCLUDED ||
        (search->report && text_starts(path, search->report)) ||
        atomic_write_is_temporary(path_name(path)) || is_other_rules(search, path, key) ||
        was_filtered_out(search, path, is_directory) || is_mounted(search, path))
        return;
    strings_take(is_in_the_way(search, path, name, is_directory) ? &search->extra->in_the_way
                                                                 : &search->extra->others,
                 text_format("%s%s", name, is_directory ? "/" : ""));
}

static enum tree_action consider_file(void *context, const char *path, const struct stat *status)
{
    struct search *search = context;
    const struct job *job = search->job;
    const char *name = path_below(job->tracking.changes->rules[search->rule].target, path);
    if (text_equal(path, job->identity.directory))
        return TREE_LEAVE;
    consider(search, path, S_ISDIR(status->st_mode));
    return selection_enters(&job->plan.routes[search->rule].selection, name) ? TREE_ENTER
                                                                             : TREE_LEAVE;
}

static int search_store(struct search *search, struct error *error)
{
    struct engine *engine = &search->job->engine;
    const struct route *route = &search->job->plan.routes[search->rule];
    AUTO_FREE char *prefix = text_format("%s/", route->target.path);
    struct page page = {0};
    int result;
    do {
        result = target_list(engine, route, prefix, &page, error);
        for (size_t i = 0; result == 0 && i < page.count; i++) {
            const char *key = page.entries[i].key;
            AUTO_FREE char *path = text_slice(key, strlen(key) - text_ends(key, "/"));
            consider(search, path, text_ends(key, "/"));
        }
    } while (result == 0 && page.cursor);
    page_free(&page);
    return result;
}

int delete_find_extra(const struct round *round, size_t rule, const struct u64_map *sent,
                      struct extra_files *extra, struct error *error)
{
    struct job *job = round->job;
    const char *target = job->tracking.changes->rules[rule].target;
    struct search search = {job, rule, sent, .extra = extra};
    AUTO_FREE char *report = job->plan.expanded.report
                                 ? path_absolute(job->identity.work_dir, job->plan.expanded.report)
                                 : NULL;
    AUTO_FREE char *resolved = search.report = report ? path_resolve(report, NULL) : NULL;
    exclusions_init(&search.exclusions, round, rule);
    find_mounted(&search);
    int result = 0;
    if (job->plan.routes[rule].target.scheme != SCHEME_FILE)
        result = search_store(&search, error);
    else if (path_is_directory(target) && !tree_visit(target, consider_file, &search))
        result = error_set(error, "delete=all: cannot list all of %s", target);
    exclusions_free(&search.exclusions);
    strings_free(&search.mounted);
    return result;
}
