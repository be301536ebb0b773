#include "job/stage_out/send.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/path.h"
#include "job/changes/decision.h"
#include "job/changes/destination.h"
#include "job/changes/removed_files.h"
#include "job/changes/write_watch.h"
#include "job/journal/fingerprint.h"
#include "job/snapshot/snapshot.h"
#include "job/stage_out/append_hooks.h"
#include "job/stage_out/resume_hooks.h"
#include "job/stage_out/resume_notes.h"
#include "job/state/attempt_id.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    uint64_t key = sender_key(transfer, entry);
    if (sender_read(sender, entry, key).traits & READ_ON_ITS_WAY)
        return;
    sender_set_trait(sender, key, READ_ON_ITS_WAY, true);
    note_on_its_way(sender, transfer->route, entry, true);
}

static void record_sent(struct sender *sender, const struct route *route, const struct entry *entry)
{
    struct job *job = sender->job;
    struct baseline baseline = baseline_of(&job->identity, &job->plan, route, entry, entry->target);
    if (sender->round->script_runs) {
        struct reading reading = sender_last_reading(sender, baseline.key);
        bool is_unreliable = reading.traits & READ_UNRELIABLE;
        baseline.digest = reading.digest;
        baseline.flags |= BASELINE_PUSHED | (is_unreliable ? BASELINE_UNRELIABLE : 0);
        if (is_unreliable &&
            !(reading.traits & READ_APPENDED ? sender_is_as_read(sender, entry, baseline.key)
                                             : baseline_matches(&baseline, entry)))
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

static bool is_harmless(struct sender *sender, const struct entry *entry, uint64_t key)
{
    /* A journal is of no use beside an older database. */
    if (entry->is_archive || removal_database_length(entry->target) > 0)
        return false;
    if (entry->saved && ((entry->saved->marks & SAVED_LOG) || sender->restraint == SEND_LOGS))
        return entry->saved->marks & SAVED_LOG;
    return sender_extends_destination(sender, entry, key) &&
           (sender_baseline(sender, key) || sender->restraint == SEND_NEW_AND_GROWN ||
            (entry->kind == ENTRY_FILE &&
             !write_watch_is_whole(&sender->job->journal, &entry->status)));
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

static enum admission admit(struct transfer *transfer, const struct entry *entry,
                            struct error *error)
{
    struct sender *sender = transfer->context;
    struct job *job = sender->job;
    if ((snapshot_marks(entry) & SAVED_UNFINISHED) || is_excluded(sender, entry))
        return ADMIT_SKIP;
    uint64_t key = sender_key(transfer, entry);
    const struct change *change = changes_look_up(&job->tracking.changes->rules[sender->rule], key);
    const struct baseline *baseline = baselines_find(job->tracking.baselines, key);
    enum action action = change ? (enum action)change->action : ACTION_SEND;
    if (sender->restraint != SEND_ALL &&
        (action != ACTION_SEND || !is_harmless(sender, entry, key)))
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

    /* The start of a log is of use. That of a checkpoint must not replace a whole one. */
    if ((snapshot_marks(entry) & SAVED_START) && !sender_extends_destination(sender, entry, key))
        return error_set_kind(error, ERROR_CHANGED, "%s changed while it was read", entry->source);
    take_digest(transfer, entry);
    bool is_own =
        action != ACTION_SEND_OVER_OTHER && (journal_get(&job->journal, TABLE_DELIVERED, key) ||
                                             journal_get(&job->journal, TABLE_KNOWN, key));
    return admit_in_array(sender, transfer->route, entry, is_own ? ADMIT_REPLACE : ADMIT_MOVE,
                          error);
}

static int check_target(struct transfer *transfer, const struct entry *entry, struct error *error)
{
    struct job *job = ((const struct sender *)transfer->context)->job;
    return decision_check_shared(
        job, transfer->route, entry,
        baselines_find(job->tracking.baselines, sender_key(transfer, entry)), error);
}

/* A mode is the script's choice if it differs from the baseline's, or else from the umask's. */
static bool keeps_mode(struct transfer *transfer, const struct entry *entry)
{
    const struct sender *sender = transfer->context;
    const struct baseline *baseline = sender_baseline(sender, sender_key(transfer, entry));
    mode_t mode = entry->status.st_mode & ACCESSPERMS;
    if (baseline)
        return mode == baseline->mode;
    return entry->is_archive ||
           (mode & DEFFILEMODE) == (DEFFILEMODE & ~sender->job->identity.umask);
}

static void landed(struct transfer *transfer, const struct entry *entry)
{
    struct sender *sender = transfer->context;
    stage_report_add(&sender->job->report, &sender->job->identity, &sender->job->plan, transfer,
                     entry);
    record_sent(sender, transfer->route, entry);
    note_on_its_way(sender, transfer->route, entry, false);
    resume_notes_landed(sender->job, transfer->route, entry);
    append_hooks_landed(transfer, entry);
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
        .admit = admit,
        .landed = landed,
        .remember = resume_hooks_remember,
        .recall = resume_hooks_recall,
        .check_target = check_target,
        .keeps_mode = keeps_mode,
        .hash_content = hash_content,
        .accepts_start = append_hooks_accept_start,
        .looked_again = take_digest,
        .appends_from = append_hooks_offset,
    };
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
    sender_free(&sender);
    transfer->context = NULL;
    transfer->attempt_id = NULL;
}
