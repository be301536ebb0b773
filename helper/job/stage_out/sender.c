#include "job/stage_out/sender.h"

#include "fs/lease.h"
#include "job/journal/fingerprint.h"
#include "job/snapshot/snapshot.h"

uint64_t sender_key(const struct transfer *transfer, const struct entry *entry)
{
    return baseline_key(transfer->route, entry->target, entry->kind == ENTRY_DIRECTORY);
}

const struct baseline *sender_baseline(const struct sender *sender, uint64_t key)
{
    const struct baseline *baseline = baselines_find(sender->job->tracking.baselines, key);
    return baseline && !(baseline->flags & BASELINE_REMOVED) ? baseline : NULL;
}

/* A write through a mapping that is already open leaves no trace in the file's status. */
static bool is_fingerprint_reliable(const struct sender *sender, const struct entry *entry)
{
    if (entry->saved)
        return !(entry->saved->marks & SAVED_UNRELIABLE);
    return digest_time_is_settled(entry->status.st_ctim, sender->settled) &&
           (entry->kind != ENTRY_FILE || entry->is_archive ||
            (sender->job->tracking.times_are_reliable && !lease_may_have_writer(entry->source)));
}

static struct reading read_entry(const struct sender *sender, const struct entry *entry,
                                 uint64_t key)
{
    const struct baseline *baseline = sender_baseline(sender, key);
    bool is_longer = baseline && baseline->digest && entry->kind == ENTRY_FILE &&
                     !entry->is_archive && entry->size > baseline->size;
    if (!sender->round->script_runs)
        return (struct reading){
            .traits = is_longer && baseline_is_prefix(baseline, entry) ? READ_GROWN : 0};
    uint64_t traits = is_fingerprint_reliable(sender, entry) ? 0 : READ_UNRELIABLE;
    if (entry->is_archive)
        return (struct reading){.traits = traits};
    if (!is_longer)
        return (struct reading){snapshot_digest(entry, entry->size), traits};
    struct digests digests = snapshot_digest_parts(entry, 0, baseline->size, entry->size);
    if (digests.first != baseline->digest)
        return (struct reading){digests.both, traits};
    return (struct reading){digests.both, traits | READ_GROWN, digests.second};
}

struct reading sender_read(struct sender *sender, const struct entry *entry, uint64_t key)
{
    uint64_t fingerprint = fingerprint_of(&entry->status);
    pthread_mutex_lock(&sender->lock);
    bool is_read = u64_map_get(&sender->fingerprints, key) == fingerprint;
    pthread_mutex_unlock(&sender->lock);
    if (is_read)
        return sender_last_reading(sender, key);
    struct reading reading = read_entry(sender, entry, key);
    pthread_mutex_lock(&sender->lock);
    u64_map_put(&sender->fingerprints, key, fingerprint);
    u64_map_put(&sender->digests, key, reading.digest);
    u64_map_put(&sender->traits, key, reading.traits);
    if (reading.end_digest)
        u64_map_put(&sender->end_digests, key, reading.end_digest);
    pthread_mutex_unlock(&sender->lock);
    return reading;
}

struct reading sender_last_reading(struct sender *sender, uint64_t key)
{
    pthread_mutex_lock(&sender->lock);
    struct reading reading = {u64_map_get(&sender->digests, key), u64_map_get(&sender->traits, key),
                              u64_map_get(&sender->end_digests, key)};
    pthread_mutex_unlock(&sender->lock);
    return reading;
}

void sender_set_trait(struct sender *sender, uint64_t key, uint64_t trait, bool has_it)
{
    pthread_mutex_lock(&sender->lock);
    uint64_t others = u64_map_get(&sender->traits, key) & ~trait;
    u64_map_put(&sender->traits, key, has_it ? others | trait : others);
    pthread_mutex_unlock(&sender->lock);
}

bool sender_is_as_read(struct sender *sender, const struct entry *entry, uint64_t key)
{
    struct reading reading = sender_last_reading(sender, key);
    if (!(reading.traits & READ_APPENDED))
        return reading.digest && snapshot_digest(entry, entry->size) == reading.digest;
    uint64_t from = sender_baseline(sender, key)->size;
    return reading.end_digest &&
           snapshot_digest_parts(entry, from, entry->size, entry->size).both == reading.end_digest;
}

bool sender_extends_destination(struct sender *sender, const struct entry *entry, uint64_t key)
{
    const struct baseline *baseline = sender_baseline(sender, key);
    if (!baseline)
        return !journal_get(&sender->job->journal, TABLE_KNOWN, key);
    return entry->kind == ENTRY_FILE && (sender_read(sender, entry, key).traits & READ_GROWN);
}

void sender_free(struct sender *sender)
{
    exclusions_free(&sender->exclusions);
    u64_map_free(&sender->fingerprints);
    u64_map_free(&sender->digests);
    u64_map_free(&sender->traits);
    u64_map_free(&sender->end_digests);
}
