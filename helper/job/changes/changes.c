#include "job/changes/changes.h"

#include "common/path.h"
#include "common/plugin_protocol.h"
#include "fs/digest.h"
#include "fs/lease.h"
#include "fs/link_text.h"
#include "fs/tree.h"
#include "job/changes/baseline.h"
#include "job/changes/exclusion.h"
#include "job/changes/own_copies.h"
#include "job/changes/removed_files.h"
#include "job/journal/fingerprint.h"
#include "job/snapshot/snapshot.h"
#include "job/state/mount_record.h"

#include <stdlib.h>
#include <string.h>

struct lister {
    struct job *job;
    struct rule_changes *changes;
    struct exclusions exclusions;
    pthread_mutex_t lock;
};

struct change *changes_look_up(const struct rule_changes *rule, uint64_t key)
{
    uint64_t number = u64_map_get(&rule->numbers, key);
    return number ? &rule->files[number - 1] : NULL;
}

char *change_source(const struct job_plan *plan, size_t rule, const struct change *change)
{
    return path_join(plan->routes[rule].source.path, change->name);
}

char *change_content(const struct job_plan *plan, size_t rule, const struct change *change)
{
    return change->saved && change->saved->content ? text_copy(change->saved->content)
                                                   : change_source(plan, rule, change);
}

char *change_target(const struct job *job, size_t rule, const struct change *change)
{
    const struct rule_changes *changes = &job->tracking.changes->rules[rule];
    if (change->removal)
        return text_copy(baselines_find(job->tracking.baselines, change->key)->remote);
    return changes->file_target ? text_copy(changes->file_target)
                                : path_join(changes->target, change->name);
}

uint64_t changes_hash_content(struct job *job, const char *path)
{
    bool is_reliable = job->tracking.times_are_reliable && !lease_may_have_writer(path);
    return is_reliable ? 0 : digest_of(path, false, DIGEST_WHOLE);
}

static void add_change(struct rule_changes *changes, const struct change *change)
{
    *ARRAY_APPEND(changes->files, changes->count) = *change;
    u64_map_put(&changes->numbers, change->key, changes->count);
}

/* An input may go to another place than it came from, and then has no baseline there. */
static bool is_unchanged_input(struct job *job, const struct entry *entry)
{
    uint64_t fingerprint = fingerprint_of(&entry->status);
    bool can_tell = job->tracking.times_are_reliable || entry->kind == ENTRY_LINK ||
                    entry_change_time(&entry->status).tv_sec == 0 ||
                    journal_get(&job->journal, TABLE_DIGESTS, fingerprint);
    /* Under another name, an input is the script's doing. Format 1 has no names. */
    uint64_t staged_at = journal_get(&job->journal, TABLE_INPUTS, fingerprint);
    return can_tell && staged_at &&
           (job->identity.format == 1 || staged_at == baseline_path_hash(entry->source)) &&
           baseline_fingerprint_holds(&job->journal, entry->source, &entry->status);
}

bool changes_is_rewritten(const struct job *job, const struct baseline *baseline,
                          const struct entry *entry)
{
    return job->identity.nodes.count > 1 && !baseline->is_delivered && entry->kind == ENTRY_FILE &&
           baseline_time_of(entry) != baseline->modified;
}

static void compare(struct job *job, const struct entry *entry, struct change *change)
{
    const struct baseline *baseline = baselines_find(job->tracking.baselines, change->key);
    /* A journal of format 1 has only the fingerprints of its inputs. */
    change->is_unchanged = baseline
                               ? baseline_matches(baseline, entry)
                               : job->identity.format == 1 &&
                                     fingerprint_is_at(&job->journal, change->key, &entry->status);
    change->is_touched = change->is_unchanged && baseline && baseline->local &&
                         entry->kind == ENTRY_FILE && !entry->is_archive &&
                         ((entry->status.st_mode & ACCESSPERMS) != baseline->mode ||
                          change->modified != baseline->modified);

    bool holds_nothing =
        entry->kind == ENTRY_DIRECTORY || (entry->is_archive && entry->status.st_nlink == 0);
    if (change->is_unchanged && !holds_nothing && baseline && baseline->is_delivered)
        change->rank = RANK_DELIVERED;
    else if (change->is_touched)
        change->rank = changes_is_rewritten(job, baseline, entry) ? RANK_REWRITTEN : RANK_TOUCHED;
    else if (change->is_unchanged || holds_nothing ||
             (job->identity.nodes.count > 1 && !baseline && is_unchanged_input(job, entry)))
        change->rank = RANK_INPUT;
    else
        change->rank = RANK_WRITTEN;
}

static enum admission note_entry(struct transfer *transfer, const struct entry *entry,
                                 struct error *error)
{
    (void)error;
    struct lister *lister = transfer->context;
    if (exclusions_find(&lister->exclusions, entry) != NOT_EXCLUDED)
        return ADMIT_SKIP;
    struct change change = {
        text_copy(entry->name),
        text_copy(entry->link_text),
        entry->saved,
        baseline_key(transfer->route, entry->target, entry->kind == ENTRY_DIRECTORY),
        entry->size,
        baseline_time_of(entry),
        .kind = entry->kind,
        .is_archive = entry->is_archive};
    compare(lister->job, entry, &change);

    pthread_mutex_lock(&lister->lock);
    if (!*entry->name && entry->kind != ENTRY_DIRECTORY)
        text_replace(&lister->changes->file_target, text_copy(entry->target));
    add_change(lister->changes, &change);
    pthread_mutex_unlock(&lister->lock);
    return ADMIT_SKIP;
}

static uint64_t hash_content(struct transfer *transfer, const char *path, const struct stat *status)
{
    (void)status;
    const struct lister *lister = transfer->context;
    struct job *job = lister->job;
    return job->tracking.baselines->rule_has_any[transfer->route - job->plan.routes]
               ? changes_hash_content(job, path)
               : 0;
}

static int list_rule(const struct round *round, size_t rule, struct error *error)
{
    static const struct transfer_hooks HOOKS = {note_entry, .hash_content = hash_content};
    struct job *job = round->job;
    struct rule_changes *changes = &job->tracking.changes->rules[rule];
    struct lister lister = {job, changes, .lock = PTHREAD_MUTEX_INITIALIZER};
    exclusions_init(&lister.exclusions, round, rule);
    struct transfer transfer = {&job->plan.routes[rule], TRANSFER_LIST, &HOOKS, &lister,
                                .saved = changes->taken ? &changes->taken->listing : NULL};

    int result = job_run_transfers(job, NULL, &transfer, 1, error);
    exclusions_free(&lister.exclusions);

    changes->is_absent = transfer.absent;
    if (result < 0 && !transfer.absent)
        *(changes->failure = memory_new(sizeof(*error))) = *error;
    return result < 0 && error->kind == ERROR_CANCELLED ? -1 : 0;
}

static void locate(const struct route *route, struct rule_changes *changes)
{
    const struct location *remote = route_remote(route);
    bool resolves = remote->scheme == SCHEME_FILE && !changes->failure;
    AUTO_FREE char *followed = resolves ? link_text_follow(remote->path) : NULL;
    changes->target = resolves ? path_resolve(followed, NULL) : text_copy(remote->path);
    AUTO_FREE char *url = location_url(remote, changes->target);
    changes->place =
        text_format("%s %s", FIRST_OF(rule_option(route->rule, OPTION_ENDPOINT), ""), url);
}

static bool overlap(const struct rule_changes *left, const struct rule_changes *right)
{
    return left->place && right->place &&
           (path_below(left->place, right->place) || path_below(right->place, left->place));
}

int changes_load_baselines(struct job *job, struct error *error)
{
    struct changes *changes = job->tracking.changes;
    changes_free(changes);
    changes->rule_count = job->plan.count;
    changes->rules = memory_new(job->plan.count * sizeof(struct rule_changes));
    job_probe_file_systems(job);
    bool has_scheme[SCHEME_COUNT] = {0};
    for (size_t i = 0; i < job->plan.count; i++) {
        if (job->plan.expanded.rules[i].kind != RULE_OUT)
            continue;
        changes->rules[i].failure = job_find_hang(job, i);
        locate(&job->plan.routes[i], &changes->rules[i]);
        has_scheme[job->plan.routes[i].target.scheme] = true;
    }

    AUTO_FREE bool *returns = memory_new(job->plan.count);
    for (size_t i = 0; i < job->plan.count; i++) {
        if (job->plan.expanded.rules[i].kind != RULE_IN ||
            rule_option(&job->plan.expanded.rules[i], OPTION_MOUNT) ||
            !has_scheme[job->plan.routes[i].source.scheme])
            continue;
        returns[i] = (changes->rules[i].failure = job_find_hang(job, i)) != NULL;
        locate(&job->plan.routes[i], &changes->rules[i]);
        for (size_t out = 0; !returns[i] && out < job->plan.count; out++)
            returns[i] = job->plan.expanded.rules[out].kind == RULE_OUT &&
                         overlap(&changes->rules[i], &changes->rules[out]);
    }
    job->tracking.times_are_reliable = digest_times_are_reliable(job->identity.stage_dir);
    own_copies_load(job);
    return baselines_load(job, returns, error);
}

static bool is_pending(const struct round *round, size_t rule)
{
    return round->due[rule] && !journal_get(&round->job->journal, TABLE_RULES, rule);
}

static bool needs_listing(const struct round *round, const bool *pending, size_t rule)
{
    const struct job *job = round->job;
    if (round->lists_all || round->snapshot || job->identity.nodes.count > 1 ||
        job->identity.format == 1 || rule_deletion(&job->plan.expanded.rules[rule]) == DELETE_ALL)
        return true;
    for (size_t i = 0; i < job->plan.count; i++)
        if (((pending[i] && i != rule) || job->tracking.baselines->rule_has_any[i]) &&
            overlap(&job->tracking.changes->rules[i], &job->tracking.changes->rules[rule]))
            return true;
    return false;
}

/* A single file lands inside its to= if an earlier rule will have made that a directory by then. */
static void foresee_directory(struct job *job, const bool *pending, size_t rule)
{
    struct route *route = &job->plan.routes[rule];
    if (route->target.scheme != SCHEME_FILE || !rule_option(route->rule, OPTION_TO) ||
        rule_option(route->rule, OPTION_PACK))
        return;
    for (size_t i = 0; i < rule && !route->into_target; i++) {
        const struct route *earlier = &job->plan.routes[i];
        const char *inside = pending[i] ? path_below(job->tracking.changes->rules[rule].place,
                                                     job->tracking.changes->rules[i].place)
                                        : NULL;
        struct stat status;
        route->into_target =
            inside && stat(earlier->source.path, &status) == 0 &&
            (*inside || earlier->into_target ||
             (S_ISDIR(status.st_mode) && !rule_option(earlier->rule, OPTION_PACK)));
    }
}

static void add_removals(const struct round *round)
{
    struct job *job = round->job;
    struct changes *changes = job->tracking.changes;
    struct removal_finder finder;
    removal_finder_init(&finder, job);
    AUTO_FREE bool *is_present = memory_new(job->tracking.baselines->count);
    for (size_t rule = 0; rule < changes->rule_count; rule++)
        for (size_t i = 0; i < changes->rules[rule].count; i++) {
            const struct baseline *baseline =
                baselines_find(job->tracking.baselines, changes->rules[rule].files[i].key);
            if (baseline) {
                is_present[baseline - job->tracking.baselines->all] = true;
                removal_note_present(&finder, baseline);
            }
        }

    for (size_t i = 0; i < job->tracking.baselines->count; i++)
        for (size_t rule = 0; !is_present[i] && rule < changes->rule_count; rule++) {
            const struct baseline *baseline = &job->tracking.baselines->all[i];
            struct rule_changes *own = &changes->rules[rule];
            enum removal removal = own->is_listed && !own->failure
                                       ? removal_find(&finder, rule, baseline)
                                       : NOT_REMOVED;
            if (removal == NOT_REMOVED)
                continue;
            add_change(own, &(struct change){
                                text_copy(path_below(own->target, baseline->remote) ?: ""),
                                .key = baseline->key,
                                .kind = baseline->flags & BASELINE_DIRECTORY ? ENTRY_DIRECTORY
                                                                             : ENTRY_FILE,
                                .rank = baseline->flags & BASELINE_REMOVED ? RANK_REMOVED_EARLIER
                                        : rule_deletion(&job->plan.expanded.rules[rule])
                                            ? RANK_REMOVED
                                            : RANK_REMOVED_BY_DEFAULT,
                                .removal = removal});
        }
    removal_finder_free(&finder);
}

static int find_shape(const struct round *round, size_t rule, struct error *error)
{
    struct job *job = round->job;
    struct rule_changes *changes = &job->tracking.changes->rules[rule];
    const struct route *route = &job->plan.routes[rule];
    if (!round->snapshot || rule_option(route->rule, OPTION_PACK)) {
        changes->is_tree = path_is_directory(route->source.path);
        changes->is_empty = changes->is_tree && !tree_has_files(route->source.path);
        return 0;
    }
    const struct snapshot_rule *taken =
        snapshots_find(job->tracking.snapshots, round->snapshot, rule);
    if (!taken)
        return error_set_kind(error, ERROR_CHANGED, "the agent that held its files has ended");
    changes->taken = taken;
    changes->is_empty = changes->is_tree = taken->listing.directory_count > 0;
    for (size_t i = 0; i < taken->listing.count; i++)
        changes->is_empty &= taken->listing.entries[i].kind == ENTRY_DIRECTORY;
    return 0;
}

int changes_find(const struct round *round, struct error *error)
{
    struct job *job = round->job;
    if (job->tracking.changes->round == round->number)
        return 0;
    if (changes_load_baselines(job, error) < 0)
        return -1;
    AUTO_FREE bool *pending = memory_new(job->plan.count);
    for (size_t i = 0; i < job->plan.count; i++)
        pending[i] = is_pending(round, i);

    for (size_t i = 0; i < job->plan.count; i++) {
        struct rule_changes *changes = &job->tracking.changes->rules[i];
        if (!pending[i])
            continue;
        if (!changes->failure && !round->snapshot &&
            mount_record_check_source(&job->identity, &job->plan.routes[i], error) < 0)
            *(changes->failure = memory_new(sizeof(*error))) = *error;
        if (find_shape(round, i, error) < 0)
            return -1;
        changes->is_listed = !changes->failure && needs_listing(round, pending, i);
        if (changes->is_listed)
            foresee_directory(job, pending, i);
        if (changes->is_listed && list_rule(round, i, error) < 0)
            return -1;
    }
    add_removals(round);
    job->tracking.changes->round = round->number;
    return 0;
}

void changes_free(struct changes *changes)
{
    for (size_t rule = 0; rule < changes->rule_count; rule++) {
        struct rule_changes *own = &changes->rules[rule];
        for (size_t i = 0; i < own->count; i++) {
            free(own->files[i].name);
            free(own->files[i].link_text);
        }
        free(own->files);
        free(own->target);
        free(own->place);
        free(own->failure);
        free(own->file_target);
        u64_map_free(&own->numbers);
    }
    free(changes->rules);
    *changes = (struct changes){0};
}
