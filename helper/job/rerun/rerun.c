#include "job/rerun/rerun.h"

#include "common/clock.h"
#include "common/message.h"
#include "engine/stall.h"
#include "engine/target_ops.h"
#include "engine/transfer/parts.h"
#include "job/changes/destination_key.h"
#include "job/rerun/sameness.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A copy that ends sooner than this makes no record, unless it has a large file. */
#define FIRST_SAVE 0.05
#define SAVE_INTERVAL 0.01
/* About 70 MB of journal. */
#define MOST_FILES 2000000

struct finished {
    uint64_t key;
    uint64_t value;
};

static uint64_t key_of(const char *text, uint64_t seed)
{
    return text_hash(text, strlen(text), seed);
}

static uint64_t source_version(const struct rerun *rerun, const struct entry *entry)
{
    uint64_t sameness = sameness_of_source(rerun->transfer->route, entry, rerun->began);
    /* Without one, it is known only to this run. */
    return key_of(entry->source, sameness ?: key_of(rerun->transfer->attempt_id, 0));
}

static uint64_t describe_finished(const struct rerun *rerun, const struct entry *entry,
                                  uint64_t copy)
{
    return text_hash(&copy, sizeof(copy), source_version(rerun, entry)) | 2;
}

static bool is_plain_file(const struct transfer *transfer, const struct entry *entry)
{
    return transfer->may_be_rerun && entry->kind == ENTRY_FILE &&
           !rule_option(transfer->route->rule, OPTION_PACK);
}

/* Needs the lock. */
static bool open_record(struct rerun *rerun)
{
    struct record *record = &rerun->record;
    if (record->is_open || rerun->cannot_open)
        return record->is_open;
    rerun->cannot_open = !record_open(record);
    /* The id marks this run's objects. */
    if (record->is_open)
        journal_remember(&record->journal, key_of(rerun->transfer->attempt_id, 1), "run");
    return record->is_open;
}

void rerun_save(struct rerun *rerun)
{
    struct journal *journal = &rerun->record.journal;
    pthread_mutex_lock(&rerun->lock);
    if (rerun->unsaved.length > 0 && open_record(rerun)) {
        for (size_t at = 0;
             at < rerun->unsaved.length && journal_count(journal, TABLE_DELIVERED) < MOST_FILES;
             at += sizeof(struct finished)) {
            struct finished finished;
            memcpy(&finished, rerun->unsaved.data + at, sizeof(finished));
            journal_put(journal, TABLE_DELIVERED, finished.key, finished.value);
        }
        journal_flush(journal);
    }
    buffer_free(&rerun->unsaved);
    rerun->save_at = clock_monotonic() + SAVE_INTERVAL;
    pthread_mutex_unlock(&rerun->lock);
}

static bool find_own_object(struct rerun *rerun, const struct entry *entry, struct object *object)
{
    struct record *record = &rerun->record;
    if (target_stat(record->engine, record->route, entry->target, object, &(struct error){0}) < 0)
        return false;
    AUTO_FREE char *run = journal_recall(&record->journal, key_of(object->attempt_id, 1));
    return run != NULL;
}

static enum admission admit_again(struct rerun *rerun, const struct entry *entry)
{
    const struct route *route = rerun->transfer->route;
    if (route->source.scheme != SCHEME_FILE &&
        !store_version_is_exact(&route->source, entry->version))
        return ADMIT_MOVE;
    uint64_t known = journal_get(&rerun->record.journal, TABLE_DELIVERED,
                                 destination_key_of_file(entry->target));
    if (route->target.scheme == SCHEME_FILE) {
        uint64_t copy = known ? sameness_of_old_copy(route, entry) : 0;
        return copy && known == describe_finished(rerun, entry, copy) ? ADMIT_SYNC : ADMIT_MOVE;
    }
    bool is_finished = known == describe_finished(rerun, entry, 0);
    /* An object that landed just as we were killed is not known, and no-clobber would refuse it. */
    bool may_be_own = is_finished || rule_option(route->rule, OPTION_NO_CLOBBER);
    struct object object;
    if (!may_be_own || !find_own_object(rerun, entry, &object) ||
        !sameness_of_object(entry, &object))
        return ADMIT_MOVE;
    return is_finished ? ADMIT_SYNC : ADMIT_REPLACE;
}

static enum admission admit(struct transfer *transfer, const struct entry *entry,
                            struct error *error)
{
    (void)error;
    struct rerun *rerun = transfer->context;
    if (!rerun->record.is_open || !is_plain_file(transfer, entry))
        return ADMIT_MOVE;
    /* A copy of the home directory finds its own record, which never stands still. */
    if (entry->status.st_ino == rerun->record.status.st_ino &&
        entry->status.st_dev == rerun->record.status.st_dev)
        return ADMIT_SKIP;
    enum admission admission = transfer->is_rerun ? admit_again(rerun, entry) : ADMIT_MOVE;
    if (admission == ADMIT_SYNC)
        rerun->kept_bytes += entry->size;
    return admission;
}

static void landed(struct transfer *transfer, const struct entry *entry)
{
    struct rerun *rerun = transfer->context;
    own_copies_note(rerun->own_copies, entry);
    if (rerun->record.is_open)
        record_put_session(&rerun->record, entry->target, source_version(rerun, entry), "");
    /* With a file that is named by itself, the command is done. */
    if (!is_plain_file(transfer, entry) || !*entry->name)
        return;
    uint64_t copy = transfer->route->target.scheme == SCHEME_FILE ? sameness_of_new_copy(entry) : 0;
    struct finished finished = {destination_key_of_file(entry->target),
                                describe_finished(rerun, entry, copy)};
    pthread_mutex_lock(&rerun->lock);
    buffer_add(&rerun->unsaved, &finished, sizeof(finished));
    bool is_due =
        clock_monotonic() >= rerun->save_at || (rerun->record.is_open && entry->size >= MIB);
    pthread_mutex_unlock(&rerun->lock);
    if (is_due)
        rerun_save(rerun);
}

static void remember(struct transfer *transfer, const struct entry *entry, const char *name,
                     const char *value)
{
    struct rerun *rerun = transfer->context;
    pthread_mutex_lock(&rerun->lock);
    bool is_open = open_record(rerun);
    pthread_mutex_unlock(&rerun->lock);
    uint64_t version = source_version(rerun, entry);
    if (is_open && text_equal(name, PARTS_SESSION))
        record_put_session(&rerun->record, entry->target, version, value);
    else if (is_open)
        journal_remember(&rerun->record.journal, key_of(name, version), value);
}

static char *recall(struct transfer *transfer, const struct entry *entry, const char *name)
{
    struct rerun *rerun = transfer->context;
    if (!rerun->record.is_open)
        return NULL;
    uint64_t version = source_version(rerun, entry);
    return text_equal(name, PARTS_SESSION)
               ? record_get_session(&rerun->record, entry->target, version)
               : journal_recall(&rerun->record.journal, key_of(name, version));
}

int rerun_begin(struct rerun *rerun, struct transfer *transfer, struct engine *engine,
                const struct own_copies *own_copies, struct error *error)
{
    static const struct transfer_hooks ONCE = {.landed = landed};
    static const struct transfer_hooks AGAIN = {admit, landed, remember, recall};
    struct timespec tick;
    clock_gettime(CLOCK_REALTIME_COARSE, &tick);
    *rerun = (struct rerun){transfer, own_copies, .began = clock_to_nanoseconds(tick) - 1,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .save_at = clock_monotonic() + FIRST_SAVE};
    struct record *record = &rerun->record;
    if (record_init(record, engine, transfer->route, error) < 0)
        return -1;
    /* An archive's tree appears all at once, and the cache has its own rules for sameness. */
    transfer->may_be_rerun =
        !transfer->scratch && !rule_option(transfer->route->rule, OPTION_CACHE);
    transfer->hooks = transfer->may_be_rerun ? &AGAIN : &ONCE;
    transfer->context = rerun;
    rerun->cannot_open = !transfer->may_be_rerun || !record->path ||
                         stall_check_path(engine, record->directory, &(struct error){0}) < 0;
    transfer->is_rerun =
        !rerun->cannot_open && access(record->path, F_OK) == 0 && open_record(rerun);
    return 0;
}

/* Returns whether there is anything to go on from. */
static bool tell_what_stays(struct rerun *rerun)
{
    const struct route *route = rerun->transfer->route;
    size_t unfinished = record_count_sessions(&rerun->record);
    if (unfinished == 0 && journal_count(&rerun->record.journal, TABLE_DELIVERED) == 0)
        return false;
    AUTO_FREE char *url = location_url(&route->target, route->target.path);
    if (unfinished > 0)
        message("the parts of %s stay for %s, %s", units_files(unfinished).text, url,
                route->target.scheme == SCHEME_FILE ? "as .sstage-*.tmp"
                                                    : "unseen, and may be charged for");
    message("run the same command within %d days to go on from here", RECORD_DAYS);
    return true;
}

void rerun_end(struct rerun *rerun, bool has_succeeded)
{
    struct record *record = &rerun->record;
    struct tally *tally = &rerun->transfer->tally;
    if (!has_succeeded)
        rerun_save(rerun);
    if (record->is_open && (has_succeeded || !tell_what_stays(rerun)))
        record_remove(record);
    if (record->is_open && rerun->transfer->error.kind != ERROR_CANCELLED)
        record_remove_expired(record);
    tally->bytes -= MIN(tally->bytes, tally->resumed_bytes);
    uint64_t kept = rerun->kept_bytes + tally->resumed_bytes;
    if (has_succeeded && kept > 0)
        message("an interrupted copy had already moved %s", units_size(kept).text);
    record_free(record);
    buffer_free(&rerun->unsaved);
    pthread_mutex_destroy(&rerun->lock);
}
