#include "job/changes/removed_files.h"

#include "common/path.h"
#include "fs/tree.h"
#include "job/changes/change_set.h"
#include "job/snapshot/snapshot.h"
#include "job/state/job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

size_t removal_database_length(const char *name)
{
    static const char *const ENDINGS[] = {"-wal", "-shm", "-journal", ".wal"};
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++)
        if (text_ends(name, ENDINGS[i]))
            return strlen(name) - strlen(ENDINGS[i]);
    return 0;
}

void removal_finder_init(struct removal_finder *finder, struct job *job)
{
    *finder = (struct removal_finder){job, memory_new(job->plan.count)};
}

void removal_note_present(struct removal_finder *finder, const struct baseline *baseline)
{
    if (baseline->input_rule)
        finder->input_remains[baseline->input_rule - 1] = true;
}

static bool has_files(struct removal_finder *finder, const char *directory)
{
    uint64_t key = text_hash(directory, strlen(directory), 0);
    if (!u64_map_get(&finder->answers, key))
        u64_map_put(&finder->answers, key, 1 + tree_has_files(directory));
    return u64_map_get(&finder->answers, key) > 1;
}

static bool is_tidying(struct removal_finder *finder, const struct route *route,
                       const struct baseline *baseline, const char *local)
{
    const struct job *job = finder->job;
    const struct route *input = &job->plan.routes[baseline->input_rule - 1];
    bool is_single =
        text_equal(baseline->remote, job->tracking.changes->rules[input - job->plan.routes].target);
    if (is_single || !has_files(finder, input->target.path) ||
        (selection_is_glob(&input->selection) && !finder->input_remains[input - job->plan.routes]))
        return true;

    if (!finder->work_dir)
        finder->work_dir = path_resolve(job->identity.work_dir, NULL);
    AUTO_FREE char *parent = path_parent(baseline->remote);
    if (route->target.scheme == SCHEME_FILE && text_equal(parent, finder->work_dir))
        return true;

    const char *slash = strchr(local + strlen(job->identity.stage_dir) + 1, '/');
    AUTO_FREE char *top = slash ? text_slice(local, (size_t)(slash - local)) : NULL;
    return top && text_equal(route->source.path, job->identity.stage_dir) &&
           !has_files(finder, top);
}

/* The type bits of a path in the rule's source, in the round's snapshot if it has one; else 0. */
static mode_t type_at(const struct job *job, size_t rule, const char *path, bool follows)
{
    const struct snapshot_rule *taken = job->tracking.changes->rules[rule].taken;
    const char *name = taken ? path_below(job->plan.routes[rule].source.path, path) : NULL;
    struct stat status;
    if (name)
        return snapshot_type_of(taken, name);
    return (follows ? stat : lstat)(path, &status) < 0 ? 0 : status.st_mode & S_IFMT;
}

/* Whether something of another kind now stands at the path, or at a directory above it. */
static bool is_replaced(const struct job *job, size_t rule, const struct baseline *baseline,
                        const char *path)
{
    const struct route *route = &job->plan.routes[rule];
    AUTO_FREE char *nearest = text_copy(path);
    bool needs_directory = baseline->flags & BASELINE_DIRECTORY;
    for (; !type_at(job, rule, nearest, false); needs_directory = true) {
        if (strlen(nearest) <= strlen(route->source.path))
            return false;
        *strrchr(nearest, '/') = '\0';
    }
    /* A link on the way may still lead to the path, but has taken a directory's place. */
    for (AUTO_FREE char *above = path_parent(nearest);
         route->target.scheme == SCHEME_FILE && strlen(above) > strlen(route->source.path);
         *strrchr(above, '/') = '\0')
        if (S_ISLNK(type_at(job, rule, above, false)))
            return true;
    bool follows = route->target.scheme != SCHEME_FILE || text_equal(nearest, route->source.path);
    mode_t type = type_at(job, rule, nearest, follows);
    return type && S_ISDIR(type) != needs_directory;
}

/*
 * Where in scratch the rule would take the baseline's file from, or NULL if that file is none of
 * its business. An input that landed elsewhere counts only if it came from the very same place.
 */
static char *find_source(const struct job *job, size_t rule, const struct baseline *baseline,
                         const char *local)
{
    const struct route *route = &job->plan.routes[rule];
    const struct rule_changes *changes = &job->tracking.changes->rules[rule];
    const char *place = job->tracking.changes->rules[baseline->rule].place;
    const char *name = path_below(changes->target, baseline->remote);
    if (!name || rule_option(route->rule, OPTION_PACK) ||
        !(path_below(changes->place, place) || path_below(place, changes->place)))
        return NULL;
    if (text_equal(local, route->source.path))
        return *name && (baseline->flags & BASELINE_DIRECTORY) ? NULL : text_copy(local);
    if (!*name || !selection_wants(&route->selection, name, baseline->flags & BASELINE_DIRECTORY))
        return NULL;
    AUTO_FREE char *source = path_join(route->source.path, name);
    bool is_same_tree = text_equal(place, changes->place) && !baseline->is_delivered &&
                        path_is_directory(route->source.path);
    return text_equal(source, local) || is_same_tree ? text_copy(source) : NULL;
}

static enum removal classify(struct removal_finder *finder, size_t rule,
                             const struct baseline *baseline, const char *source, const char *local)
{
    bool is_directory = baseline->flags & BASELINE_DIRECTORY;
    const struct job *job = finder->job;
    if (is_replaced(job, rule, baseline, source))
        return REMOVAL_REPLACED;
    /* What is there but was not listed is excluded, or is a link that is sent as a tree. */
    mode_t type = type_at(job, rule, source, true);
    if (S_ISREG(type) || S_ISDIR(type))
        return NOT_REMOVED;

    AUTO_FREE char *database = text_slice(source, removal_database_length(source));
    if (!is_directory && S_ISREG(type_at(job, rule, database, true)))
        return REMOVAL_JOURNAL;
    return is_directory || !baseline->input_rule ||
                   is_tidying(finder, &job->plan.routes[rule], baseline, local)
               ? REMOVAL_TIDYING
               : REMOVAL_UPDATE;
}

enum removal removal_find(struct removal_finder *finder, size_t rule,
                          const struct baseline *baseline)
{
    struct job *job = finder->job;
    AUTO_FREE char *local =
        baseline->local ? path_join(job->identity.stage_dir, baseline->local) : NULL;
    AUTO_FREE char *source = local ? find_source(job, rule, baseline, local) : NULL;
    if (!source)
        return NOT_REMOVED;
    if (text_equal(source, local))
        return classify(finder, rule, baseline, source, local);

    /* An input outside the rule is pruned when the attempt closes, so the answer is stored. */
    uint64_t noted = journal_get(&job->journal, TABLE_REMOVED, baseline->key);
    struct stat status;
    if (journal_field(&job->journal, FIELD_CLOSED))
        return noted <= REMOVAL_REPLACED ? (enum removal)noted : NOT_REMOVED;
    enum removal removal =
        lstat(local, &status) == 0 ? NOT_REMOVED : classify(finder, rule, baseline, source, local);
    if (removal != noted)
        journal_put(&job->journal, TABLE_REMOVED, baseline->key, removal);
    return removal;
}

void removal_finder_free(struct removal_finder *finder)
{
    free(finder->input_remains);
    free(finder->work_dir);
    u64_map_free(&finder->answers);
}
