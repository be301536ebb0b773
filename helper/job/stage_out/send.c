#include "job/stage_out/send.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/path.h"
#include "engine/transfer/parts.h"
#include "fs/digest.h"
#include "fs/log_file.h"
#include "job/changes/baseline.h"
#include "job/changes/decision.h"
#include "job/changes/destination.h"
#include "job/changes/exclusion.h"
#include "job/changes/removed_files.h"
#include "job/changes/write_watch.h"
#include "job/journal/fingerprint.h"
#include "job/snapshot/snapshot.h"
#include "job/stage_out/resume_notes.h"
#include "job/state/attempt_id.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct sender {
    const struct round *round;
    struct job *job;
    size_t rule;
    enum restraint restraint;
    struct exclusions exclusions;
    uint64_t settled; /* a file changed after this time may change again unnoticed */
    pthread_mutex_t lock;
    struct u64_map digests;      /* of the files that a push is sending, taken before */
    struct u64_map fingerprints; /* that they had then */
};

static uint64_t key_of(const struct transfer *transfer, const struct entry *entry)
{
    return baseline_key(transfer->route, entry->target, entry->kind == ENTRY_DIRECTORY);
}

/* A write through a mapping that is already open leaves no trace in the file's status. */
static bool is_fingerprint_reliable(const struct sender *sender, const struct entry *entry)
{
    if (entry->saved)
        return !(entry->saved->marks & SAVED_UNRELIABLE);
    struct timespec changed = entry->status.st_ctim;
    /* A file system that counts whole seconds could hide a change for the rest of this one. */
    changed.tv_sec += changed.tv_nsec == 0;
    return clock_to_nanoseconds(changed) <= sender->settled &&
           (entry->kind != ENTRY_FILE || entry->is_archive ||
            (sender->job->tracking.times_are_reliable && !digest_may_have_writer(entry->source)));
}

/*
 * We may be killed as the file lands, and the script may have changed it by then. What is at the
 * destination must still count as ours. An object carries our mark instead.
 */
static void note_on_its_way(const struct sender *sender, const struct route *route,
                            const struct entry *entry, bool is_on_its_way)
{
    struct job *job = sender->job;
    if (!sender->round->script_runs || route->target.scheme != SCHEME_FILE ||
        entry->kind == ENTRY_DIRECTORY || entry->is_archive)
        return;
    struct baseline sent = baseline_of(&job->identity, &job->plan, route, entry, entry->target);
    journal_put(&job->journal, TABLE_KNOWN, destination_version(sent.key, sent.size, sent.modified),
                is_on_its_way);
    if (is_on_its_way)
        journal_flush(&job->journal);
}

static void take_digest(struct transfer *transfer, const struct entry *entry)
{
    struct sender *sender = transfer->context;
    if (!sender->round->script_runs || entry->kind == ENTRY_DIRECTORY)
        return;
    uint64_t key = key_of(transfer, entry);
    uint64_t fingerprint = fingerprint_of(&entry->status);
    pthread_mutex_lock(&sender->lock);
    bool is_taken = u64_map_get(&sender->fingerprints, key) == fingerprint;
    u64_map_put(&sender->fingerprints, key, fingerprint);
    pthread_mutex_unlock(&sender->lock);
    if (is_taken)
        return;
    note_on_its_way(sender, transfer->route, entry, true);
    bool is_reliable = is_fingerprint_reliable(sender, entry);
    bool is_link = entry->kind == ENTRY_LINK;
    uint64_t digest =
        entry->is_archive ? 0 : snapshot_digest(entry, is_link ? DIGEST_WHOLE : entry->size);
    pthread_mutex_lock(&sender->lock);
    u64_map_put(&sender->digests, key, digest);
    u64_map_put(&sender->digests, ~key, !is_reliable);
    pthread_mutex_unlock(&sender->lock);
}

static void record_sent(struct sender *sender, const struct route *route, const struct entry *entry)
{
    struct job *job = sender->job;
    struct baseline baseline = baseline_of(&job->identity, &job->plan, route, entry, entry->target);
    if (sender->round->script_runs) {
        pthread_mutex_lock(&sender->lock);
        baseline.digest = u64_map_get(&sender->digests, baseline.key);
        bool is_unreliable = u64_map_get(&sender->digests, ~baseline.key);
        pthread_mutex_unlock(&sender->lock);
        baseline.flags |= BASELINE_PUSHED | (is_unreliable ? BASELINE_UNRELIABLE : 0);
        if (is_unreliable && !baseline_matches(&baseline, entry))
            baseline.fingerprint = JOURNAL_UNSETTLED;
        else if (is_unreliable && entry->kind == ENTRY_FILE)
            journal_put(&job->journal, TABLE_DIGESTS, baseline.fingerprint, baseline.digest);
    }
    baseline_record(&job->journal, &baseline);
}

/* The content is the baseline's, and the destination has been seen to hold it. */
static void record_confirmed(const struct sender *sender, const struct baseline *before,
                             const struct entry *entry, bool has_new_time)
{
    struct baseline baseline = *before;
    bool script_runs = sender->round->script_runs;
    baseline.is_delivered = true;
    baseline.rule = (uint32_t)sender->rule;
    baseline.fingerprint = fingerprint_of(&entry->status);
    baseline.mode = entry->status.st_mode & ACCESSPERMS;
    baseline.local = (char *)path_below(sender->job->identity.stage_dir, entry->source);
    baseline.flags &= BASELINE_LINK;
    baseline.flags |= script_runs ? BASELINE_PUSHED | BASELINE_UNRELIABLE : 0;
    if (has_new_time)
        baseline.modified = baseline_time_of(entry);
    if (script_runs && baseline.digest)
        journal_put(&sender->job->journal, TABLE_DIGESTS, baseline.fingerprint, baseline.digest);
    baseline_record(&sender->job->journal, &baseline);
}

/* Only the bits that the script changed, since the destination may have changed others. */
static int set_attributes(const struct baseline *baseline, const struct entry *entry,
                          bool with_time)
{
    struct stat status;
    if (stat(entry->target, &status) < 0)
        return -1;
    mode_t changed = (entry->status.st_mode & ACCESSPERMS) ^ baseline->mode;
    mode_t mode = (status.st_mode & ALLPERMS & ~changed) | (entry->status.st_mode & changed);
    if (changed && chmod(entry->target, mode) < 0)
        return -1;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, entry->status.st_mtim};
    return with_time && baseline_time_of(entry) != baseline->modified
               ? utimensat(AT_FDCWD, entry->target, times, 0)
               : 0;
}

static bool is_harmless(const struct sender *sender, const struct baseline *baseline,
                        const struct entry *entry, uint64_t key)
{
    struct job *job = sender->job;
    /* A journal is of no use beside an older database. */
    if (entry->is_archive || removal_database_length(entry->target) > 0)
        return false;
    if (entry->saved && ((entry->saved->marks & SAVED_LOG) || sender->restraint == SEND_LOGS))
        return entry->saved->marks & SAVED_LOG;
    if (baseline && !(baseline->flags & BASELINE_REMOVED))
        return entry->kind == ENTRY_FILE && baseline_is_prefix(baseline, entry);
    return !journal_get(&job->journal, TABLE_KNOWN, key) &&
           (sender->restraint == SEND_NEW_AND_GROWN ||
            (entry->kind == ENTRY_FILE && !write_watch_is_whole(&job->journal, &entry->status)));
}

static bool is_excluded(const struct sender *sender, const struct entry *entry)
{
    enum exclusion exclusion = exclusions_find(&sender->exclusions, entry);
    if (exclusion == EXCLUDED_LOG) {
        message("skipped %s: the job's own log is never replaced", entry->target);
        journal_set(&sender->job->journal, FIELD_LOG_SPARED, true);
    } else if (exclusion == EXCLUDED_MARKER && !sender->round->script_runs) {
        message("skipped %s: only --stage-done writes the marker",
                path_below(sender->job->identity.stage_dir, entry->source));
    }
    return exclusion != NOT_EXCLUDED;
}

static enum admission admit_in_array(const struct sender *sender, const struct route *route,
                                     const struct entry *entry, enum admission admission,
                                     struct error *error)
{
    struct job *job = sender->job;
    AUTO_FREE char *path =
        !*entry->name && entry->kind == ENTRY_FILE && job->plan.shared_targets.count > 0
            ? route_destination(route, entry->source, false)
            : NULL;
    AUTO_FREE char *url = path ? location_url(&route->target, path) : NULL;
    if (url && strings_contain(&job->plan.shared_targets, url)) {
        journal_set(&job->journal, FIELD_UNDELIVERABLE, true);
        return error_set(error, "every task of the array would write %s; put %%a in its name", url);
    }
    return job_shares_target(&job->plan, sender->rule) &&
                   !rule_option(route->rule, OPTION_NO_CLOBBER)
               ? ADMIT_SHARED
               : admission;
}

/* The start of a log is of use. That of a checkpoint must not replace a whole one. */
static bool extends_destination(struct job *job, const struct entry *entry, uint64_t key)
{
    const struct baseline *baseline = baselines_find(job->tracking.baselines, key);
    return baseline && !(baseline->flags & BASELINE_REMOVED)
               ? baseline_is_prefix(baseline, entry)
               : !journal_get(&job->journal, TABLE_KNOWN, key);
}

static enum admission admit(struct transfer *transfer, const struct entry *entry,
                            struct error *error)
{
    struct sender *sender = transfer->context;
    struct job *job = sender->job;
    if ((snapshot_marks(entry) & SAVED_UNFINISHED) || is_excluded(sender, entry))
        return ADMIT_SKIP;
    uint64_t key = key_of(transfer, entry);
    const struct change *change = changes_look_up(&job->tracking.changes->rules[sender->rule], key);
    const struct baseline *baseline = baselines_find(job->tracking.baselines, key);
    enum action action = change ? (enum action)change->action : ACTION_SEND;
    if (sender->restraint != SEND_ALL &&
        (action != ACTION_SEND || !is_harmless(sender, baseline, entry, key)))
        return ADMIT_SKIP;

    if (baseline && (action == ACTION_SET_MODE || action == ACTION_SET_MODE_AND_TIME)) {
        bool is_known = action == ACTION_SET_MODE_AND_TIME;
        /* Only a file's owner may set these, but anyone who may write the directory can replace it.
         */
        if (set_attributes(baseline, entry, is_known) == 0) {
            if (is_known)
                record_confirmed(sender, baseline, entry, true);
            return ADMIT_SKIP;
        }
        if (!is_known)
            return error_system(error, "cannot change the mode of %s", entry->target);
    } else if (baseline && action == ACTION_CONFIRM) {
        record_confirmed(sender, baseline, entry, false);
        return ADMIT_SYNC;
    } else if (action != ACTION_SEND && action != ACTION_SEND_OVER_OTHER) {
        return ADMIT_SKIP;
    }

    if ((snapshot_marks(entry) & SAVED_START) && !extends_destination(job, entry, key))
        return error_set_kind(error, ERROR_CHANGED, "%s changed while it was read", entry->source);
    take_digest(transfer, entry);
    bool is_own =
        action != ACTION_SEND_OVER_OTHER && (journal_get(&job->journal, TABLE_DELIVERED, key) ||
                                             journal_get(&job->journal, TABLE_KNOWN, key));
    return admit_in_array(sender, transfer->route, entry, is_own ? ADMIT_REPLACE : ADMIT_MOVE,
                          error);
}

/* The tasks of an array run side by side, so this looks at the last moment. */
static int check_target(struct transfer *transfer, const struct entry *entry, struct error *error)
{
    const struct sender *sender = transfer->context;
    struct job *job = sender->job;
    struct destination found;
    if (destination_look(job, transfer->route, entry->target,
                         baselines_find(job->tracking.baselines, key_of(transfer, entry)), &found,
                         error) < 0)
        return error_prefix(error, "the array's tasks share this destination");
    if (found.finding != FOUND_OTHER || !destination_is_siblings(job, &found) ||
        decision_is_cache_file(entry->target))
        return found.finding != FOUND_NOTHING;
    int equal = entry->is_archive ? 0
                                  : destination_equals(job, &found, entry_content(entry),
                                                       entry->link_text, error);
    if (equal != 0)
        return equal;
    journal_set(&job->journal, FIELD_UNDELIVERABLE, true);
    AUTO_FREE char *url = location_url(&transfer->route->target, entry->target);
    return error_set(
        error,
        "another task of the array has written a different %s; put %%a in to=, or give "
        "each task's file its own name",
        url);
}

/* A mode is the script's choice if it differs from the baseline's, or else from the umask's. */
static bool keeps_mode(struct transfer *transfer, const struct entry *entry)
{
    const struct sender *sender = transfer->context;
    const struct baseline *baseline =
        baselines_find(sender->job->tracking.baselines, key_of(transfer, entry));
    mode_t mode = entry->status.st_mode & ACCESSPERMS;
    if (baseline && !(baseline->flags & BASELINE_REMOVED))
        return mode == baseline->mode;
    return entry->is_archive ||
           (mode & DEFFILEMODE) == (DEFFILEMODE & ~sender->job->identity.umask);
}

static bool accepts_start(struct transfer *transfer, const struct entry *entry)
{
    struct sender *sender = transfer->context;
    uint64_t key = key_of(transfer, entry);
    pthread_mutex_lock(&sender->lock);
    uint64_t digest = u64_map_get(&sender->digests, key);
    u64_map_put(&sender->digests, ~key, true);
    pthread_mutex_unlock(&sender->lock);
    return digest && digest == snapshot_digest(entry, entry->size) &&
           ((snapshot_marks(entry) & SAVED_LOG) || extends_destination(sender->job, entry, key));
}

/* Any other file must never be seen in part, so it is replaced even if it has only grown. */
static uint64_t appends_from(struct transfer *transfer, const struct entry *entry)
{
    const struct sender *sender = transfer->context;
    struct job *job = sender->job;
    const struct rule *rule = transfer->route->rule;
    if (rule_when(rule) != WHEN_ALWAYS || !rule_option(rule, OPTION_EVERY) ||
        job_shares_target(&job->plan, sender->rule))
        return 0;
    const struct baseline *baseline =
        baselines_find(job->tracking.baselines, key_of(transfer, entry));
    return baseline && !(baseline->flags & BASELINE_REMOVED) && baseline->size > 0 &&
                   baseline->mode == (entry->status.st_mode & ACCESSPERMS) &&
                   ((snapshot_marks(entry) & SAVED_LOG) || log_file_seems_one(entry->source)) &&
                   baseline_is_prefix(baseline, entry) &&
                   destination_begin_append(job, transfer->route, entry->target, baseline)
               ? baseline->size
               : 0;
}

static void landed(struct transfer *transfer, const struct entry *entry)
{
    struct sender *sender = transfer->context;
    stage_report_add(&sender->job->report, &sender->job->identity, &sender->job->plan, transfer,
                     entry);
    record_sent(sender, transfer->route, entry);
    note_on_its_way(sender, transfer->route, entry, false);
    resume_notes_landed(sender->job, transfer->route, entry);
    if (rule_option(transfer->route->rule, OPTION_EVERY))
        destination_end_append(sender->job, transfer->route, entry->target);
}

/* A file that may change and keep its fingerprint is resumed only if its digest is the same. */
static void remember(struct transfer *transfer, const struct entry *entry, const char *name,
                     const char *value)
{
    struct sender *sender = transfer->context;
    struct job *job = sender->job;
    uint64_t key = key_of(transfer, entry);
    if (!sender->round->script_runs) {
        resume_notes_put(job, resume_notes_file(transfer->route, entry), name, value);
        return;
    }
    pthread_mutex_lock(&sender->lock);
    bool is_unreliable = u64_map_get(&sender->digests, ~key);
    uint64_t digest = u64_map_get(&sender->digests, key);
    pthread_mutex_unlock(&sender->lock);
    /* One that is not held may also have changed back since its digest was taken. */
    if (is_unreliable && text_equal(name, PARTS_SESSION) && *value)
        resume_notes_require(job, transfer->route, entry,
                             entry->saved && entry->saved->is_protected ? digest : 0);
    resume_notes_track(job, transfer->route, entry, name, value);
}

static char *recall(struct transfer *transfer, const struct entry *entry, const char *name)
{
    const struct sender *sender = transfer->context;
    return resume_notes_recall(sender->job, transfer->route, entry, name);
}

static uint64_t hash_content(struct transfer *transfer, const char *path, const struct stat *status)
{
    (void)status;
    const struct sender *sender = transfer->context;
    return sender->round->script_runs || sender->job->tracking.baselines->rule_has_any[sender->rule]
               ? changes_hash_content(sender->job, path)
               : 0;
}

void send_rule_here(const struct round *round, size_t rule, enum restraint restraint,
                    struct transfer *transfer)
{
    static const struct transfer_hooks HOOKS = {
        admit,      landed,       remember,      recall,      check_target,
        keeps_mode, hash_content, accepts_start, take_digest, appends_from};
    struct job *job = round->job;
    const struct route *route = &job->plan.routes[rule];
    struct sender sender = {round,
                            job,
                            rule,
                            restraint,
                            .settled = round->script_runs ? clock_next_tick() : UINT64_MAX,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    AUTO_FREE char *attempt_id = job->role == ROLE_ALONE && route->target.scheme != SCHEME_FILE
                                     ? attempt_id_when_alone(&job->identity)
                                     : text_copy(job->identity.attempt_id);
    const struct snapshot_rule *taken = job->tracking.changes->rules[rule].taken;
    /* Whatever comes of it, the last periodic push no longer tells what the destination holds. */
    u64_map_put(&job->tracking.snapshots->pushed_names, rule + 1, UINT64_MAX);
    *transfer = (struct transfer){.route = route,
                                  .hooks = &HOOKS,
                                  .context = &sender,
                                  .attempt_id = attempt_id,
                                  .saved = taken ? &taken->listing : NULL};
    exclusions_init(&sender.exclusions, round, rule);
    struct error ignored;
    stage_report_open(&job->report, &job->identity, &job->plan, &ignored);
    job_run_transfers(job, round->is_background ? NULL : "stage-out", transfer, 1, &ignored);
    exclusions_free(&sender.exclusions);
    u64_map_free(&sender.digests);
    u64_map_free(&sender.fingerprints);
    transfer->context = NULL;
    transfer->attempt_id = NULL;
}
