#include "job/background/take.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/path.h"
#include "fs/digest.h"
#include "job/background/open_file.h"
#include "job/changes/baseline.h"
#include "job/changes/changes.h"
#include "job/changes/write_watch.h"
#include "job/journal/fingerprint.h"
#include "job/snapshot/snapshot.h"
#include "job/state/mount_record.h"

#include <string.h>

struct taker {
    struct job *job;
    const struct take *take;
    struct snapshot_rule *taken;
    struct take_result *result;
    struct hold_request request;
    pthread_mutex_t lock;
    size_t waiting; /* snapshots that are sent before this one */
    struct u64_map votes;
};

/* One entry, and what is to be saved of it. */
struct finding {
    struct saved_entry saved;
    struct held_file *held;
    unsigned seen;
};

/*
 * With no push under way, the baselines are up to date, and the content can tell too. Otherwise an
 * earlier push may yet replace or remove what the destination has.
 */
static bool is_unchanged(const struct taker *taker, const struct entry *entry, uint64_t key)
{
    struct job *job = taker->job;
    if (taker->take->is_periodic) {
        const struct baseline *baseline = baselines_find(job->tracking.baselines, key);
        return baseline && !changes_is_rewritten(job, baseline, entry) &&
               baseline_matches(baseline, entry);
    }
    return u64_map_get(&taker->votes, snapshot_version(entry->name, &entry->status)) ==
               taker->waiting &&
           fingerprint_is_at(&job->journal, key, &entry->status) &&
           !journal_get(&job->journal, TABLE_DIGESTS, fingerprint_of(&entry->status));
}

static bool has_new_mode(const struct taker *taker, const struct entry *entry, uint64_t key)
{
    const struct job *job = taker->job;
    return taker->take->is_periodic && entry->kind == ENTRY_FILE &&
           job->plan.routes[taker->take->rule].target.scheme == SCHEME_FILE &&
           baselines_find(job->tracking.baselines, key)->mode !=
               (entry->status.st_mode & ACCESSPERMS);
}

static bool is_recent(const struct taker *taker, const struct stat *status)
{
    return clock_wall() < clock_seconds(status->st_ctim) + taker->take->quiet;
}

static void say_left_out(struct job *job, const struct entry *entry, uint64_t key)
{
    uint64_t said = text_hash("left out", strlen("left out"), key);
    if (journal_get(&job->journal, TABLE_KNOWN, said))
        return;
    journal_put(&job->journal, TABLE_KNOWN, said, true);
    message("%s stays open for writing, so periodic pushes go on without it until it is closed",
            path_below(job->identity.stage_dir, entry->source));
}

static int hold(const struct taker *taker, const struct entry *entry, uint64_t key,
                struct finding *finding, struct error *error)
{
    struct held_files *files = &taker->job->tracking.snapshots->files;
    struct hold_request request = taker->request;
    request.path = entry->source;
    request.key = key;
    /* A signal that the script survives may have ended the file's writer. */
    struct journal *journal = &taker->job->journal;
    bool may_be_torn = request.must_be_whole && journal_field(journal, FIELD_SIGNALLED) &&
                       !write_watch_is_whole(journal, &entry->status);
    if (may_be_torn)
        error_set_kind(error, ERROR_CHANGED, "%s may be half written", entry->source);
    struct held_file *held = may_be_torn ? NULL : held_files_add(files, &request, error);
    if (!held && request.must_be_whole &&
        (error->kind == ERROR_TRANSIENT || error->kind == ERROR_CHANGED)) {
        enum open_file kind = open_file_judge(taker->job, entry, key);
        request.is_log = true;
        request.must_be_whole = false;
        held = kind == OPEN_LOG ? held_files_add(files, &request, error) : NULL;
        if (!held && (kind != OPEN_LOG || error->kind == ERROR_CHANGED)) {
            finding->saved.marks = SAVED_UNFINISHED;
            finding->seen = kind == OPEN_IDLE || kind == OPEN_LASTING ? 0 : SEEN_UNFINISHED;
            if (kind == OPEN_LASTING)
                say_left_out(taker->job, entry, key);
            return 0;
        }
    }
    if (!held)
        return -1;
    bool is_log = request.is_log || held->was_growing;
    finding->held = held;
    finding->saved.content = held->content;
    finding->saved.status = held->status;
    finding->saved.is_protected = held->is_protected;
    finding->saved.marks = (held->is_reliable ? 0 : SAVED_UNRELIABLE) | (is_log ? SAVED_LOG : 0) |
                           (held->was_growing && !request.is_log ? SAVED_START : 0);
    finding->seen = is_log ? SEEN_LOGS : SEEN_NEWS;
    return 0;
}

static void save(struct taker *taker, const struct entry *entry, const struct finding *finding)
{
    struct snapshot_rule *taken = taker->taken;
    struct saved_entry saved = finding->saved;
    saved.name = text_copy(entry->name);
    saved.link_text = text_copy(entry->link_text);
    pthread_mutex_lock(&taker->lock);
    *ARRAY_APPEND(taken->listing.entries, taken->listing.count) = saved;
    if (finding->held)
        *ARRAY_APPEND(taken->held, taken->held_count) = finding->held;
    taken->names += baseline_path_hash(entry->name) + (entry->kind == ENTRY_DIRECTORY);
    snapshot_note_type(taken, entry->name,
                       entry->kind == ENTRY_FILE   ? S_IFREG
                       : entry->kind == ENTRY_LINK ? S_IFLNK
                                                   : S_IFDIR);
    /* Neither the closing of a single file shows in its status, nor a change in the same tick. */
    taken->must_be_taken_again |=
        !*entry->name && (saved.marks & (SAVED_UNFINISHED | SAVED_UNRELIABLE));
    taker->result->seen |= finding->seen;
    if ((finding->seen & SEEN_NEWS) && is_recent(taker, &saved.status))
        taker->result->seen |= SEEN_RECENT;
    if (finding->seen & SEEN_UNFINISHED)
        text_fit(taker->result->unfinished, sizeof(taker->result->unfinished),
                 path_below(taker->job->identity.stage_dir, entry->source));
    pthread_mutex_unlock(&taker->lock);
}

static enum admission take_entry(struct transfer *transfer, const struct entry *entry,
                                 struct error *error)
{
    struct taker *taker = transfer->context;
    uint64_t key = baseline_key(transfer->route, entry->target, entry->kind == ENTRY_DIRECTORY);
    struct finding finding = {{.status = entry->status, .kind = entry->kind}};
    if (is_unchanged(taker, entry, key)) {
        finding.saved.marks = SAVED_UNCHANGED;
        finding.seen = has_new_mode(taker, entry, key) ? SEEN_NEWS : 0;
    } else if (entry->kind != ENTRY_FILE) {
        finding.seen = SEEN_NEWS;
        if (clock_to_nanoseconds(entry->status.st_ctim) > taker->request.settled)
            finding.saved.marks = SAVED_UNRELIABLE;
    } else if (hold(taker, entry, key, &finding, error) < 0) {
        taker->taken->has_missed_files = true;
        return error->kind == ERROR_ABSENT ? ADMIT_SKIP : ADMIT_FAIL;
    }
    save(taker, entry, &finding);
    return ADMIT_SKIP;
}

static void take_directory(struct transfer *transfer, const char *name, const struct stat *status)
{
    struct taker *taker = transfer->context;
    struct saved_listing *listing = &taker->taken->listing;
    AUTO_FREE char *path = path_join(transfer->route->source.path, name);
    if (status && taker->take->is_periodic)
        change_watch_add(&taker->job->tracking.snapshots->watch, taker->take->rule, path);
    pthread_mutex_lock(&taker->lock);
    *ARRAY_APPEND(listing->directories, listing->directory_count) =
        (struct saved_entry){text_copy(name), .status = status ? *status : (struct stat){0},
                             .kind = status ? ENTRY_DIRECTORY : ENTRY_LINK};
    snapshot_note_type(taker->taken, name, S_IFDIR);
    pthread_mutex_unlock(&taker->lock);
}

/* The job's own watch would show progress and poll the followers, which a push may be doing. */
static bool is_stopped(void *context, const struct tally *total)
{
    (void)total;
    const struct job *job = context;
    return job->should_stop && job->should_stop(job->stop_context);
}

int take_here(struct job *job, const struct take *take, struct take_result *result,
              struct error *error)
{
    static const struct transfer_hooks HOOKS = {take_entry, .entered = take_directory};
    struct snapshots *snapshots = job->tracking.snapshots;
    const struct route *route = &job->plan.routes[take->rule];
    bool deletes = rule_deletion(route->rule) >= DELETE_REMOVED;
    if (take->is_periodic) {
        change_watch_begin(&snapshots->watch, take->rule, route->source.path);
        if (route->selection.list) {
            AUTO_FREE char *directory = path_parent(file_list_path(route->selection.list));
            change_watch_add(&snapshots->watch, take->rule, directory);
        }
        if (changes_load_baselines(job, error) < 0)
            return -1;
    }
    struct taker taker = {job,
                          take,
                          snapshots_begin(snapshots, take->snapshot, take->rule),
                          result,
                          {.settled = clock_next_tick(),
                           .times_are_reliable = digest_times_are_reliable(job->identity.stage_dir),
                           .must_be_whole = take->is_periodic,
                           .is_owed = !take->is_periodic && !deletes},
                          PTHREAD_MUTEX_INITIALIZER};
    AUTO_ROUTE_VIEW struct route view;
    struct transfer transfer = {&view, TRANSFER_LIST, &HOOKS, &taker, .lane = LANE_SCRATCH};
    taker.waiting = snapshots_count_versions(snapshots, take->snapshot, take->rule, &taker.votes);
    bool failed = mount_record_view(&job->identity, route, &view, error) < 0 ||
                  (engine_run_watched(&job->engine, &transfer, 1, is_stopped, job, error) < 0 &&
                   !transfer.absent);
    u64_map_free(&taker.votes);
    if (failed)
        return -1;
    struct snapshot_rule *taken = taker.taken;
    if (transfer.absent)
        *(taken->listing.absence = memory_new(sizeof(*error))) = transfer.error;
    else
        result->seen |= SEEN_SOURCE;

    if (take->is_periodic && deletes &&
        taken->names != u64_map_get(&snapshots->pushed_names, take->rule + 1))
        result->seen |= SEEN_NEWS;
    if (!deletes && snapshots_lose_files(snapshots, take->earlier, take->rule, taken))
        result->seen |= SEEN_FEWER;
    return 0;
}

static bool has_new_names(const struct route *route, const struct snapshot_rule *taken)
{
    for (size_t i = 0; i < taken->listing.directory_count; i++) {
        const struct saved_entry *saved = &taken->listing.directories[i];
        AUTO_FREE char *path = path_join(route->source.path, saved->name);
        struct stat now;
        if (saved->kind == ENTRY_DIRECTORY &&
            (stat(path, &now) < 0 ||
             clock_to_nanoseconds(now.st_mtim) != clock_to_nanoseconds(saved->status.st_mtim)))
            return true;
    }
    return taken->has_missed_files;
}

bool take_is_outdated(struct job *job, uint64_t snapshot, size_t rule, bool by_content)
{
    const struct snapshot_rule *taken = snapshots_find(job->tracking.snapshots, snapshot, rule);
    const struct route *route = &job->plan.routes[rule];
    /* A listing can miss both a checkpoint that goes and the one that comes in its place. */
    if (taken && rule_deletion(route->rule) >= DELETE_REMOVED && has_new_names(route, taken))
        return true;
    for (size_t i = 0; taken && by_content && i < taken->listing.count; i++) {
        const struct saved_entry *saved = &taken->listing.entries[i];
        if (saved->kind == ENTRY_DIRECTORY || (saved->marks & (SAVED_LOG | SAVED_UNFINISHED)))
            continue;
        AUTO_FREE char *path = path_join(route->source.path, saved->name);
        struct stat now;
        if ((saved->kind == ENTRY_LINK ? lstat : stat)(path, &now) < 0 ||
            fingerprint_of(&now) != fingerprint_of(&saved->status))
            return true;
    }
    return false;
}

void take_settle(struct job *job, uint64_t snapshot, size_t rule)
{
    struct snapshots *snapshots = job->tracking.snapshots;
    const struct snapshot_rule *taken = snapshots_find(snapshots, snapshot, rule);
    if (!taken)
        return;
    u64_map_put(&snapshots->pushed_names, rule + 1, taken->names);
    if (!taken->must_be_taken_again)
        change_watch_settle(&snapshots->watch, rule);
}
