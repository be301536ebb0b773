#include "job/snapshot/snapshot.h"

#include "job/journal/fingerprint.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void snapshots_init(struct snapshots *snapshots, struct job *job)
{
    *snapshots = (struct snapshots){PTHREAD_MUTEX_INITIALIZER, .watch = CHANGE_WATCH_IDLE};
    held_files_init(&snapshots->files, job);
}

static void free_entries(struct saved_entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(entries[i].name);
        free(entries[i].link_text);
    }
    free(entries);
}

static void free_rule(struct snapshots *snapshots, struct snapshot_rule *taken)
{
    if (!taken)
        return;
    for (size_t i = 0; i < taken->held_count; i++)
        held_files_release(&snapshots->files, taken->held[i]);
    free(taken->held);
    free_entries(taken->listing.entries, taken->listing.count);
    free_entries(taken->listing.directories, taken->listing.directory_count);
    free(taken->listing.absence);
    u64_map_free(&taken->types);
    free(taken);
}

static struct snapshot **find(const struct snapshots *snapshots, uint64_t number)
{
    for (size_t i = 0; i < snapshots->count; i++)
        if (snapshots->all[i]->number == number)
            return &snapshots->all[i];
    return NULL;
}

struct snapshot_rule *snapshots_begin(struct snapshots *snapshots, uint64_t number, size_t rule)
{
    pthread_mutex_lock(&snapshots->lock);
    struct snapshot **slot = find(snapshots, number);
    if (!slot)
        *(slot = ARRAY_APPEND(snapshots->all, snapshots->count)) = memory_new(sizeof(**slot));
    struct snapshot *snapshot = *slot;
    snapshot->number = number;
    while (snapshot->rule_count <= rule)
        *ARRAY_APPEND(snapshot->rules, snapshot->rule_count) = NULL;
    free_rule(snapshots, snapshot->rules[rule]);
    struct snapshot_rule *taken = snapshot->rules[rule] = memory_new(sizeof(*taken));
    pthread_mutex_unlock(&snapshots->lock);
    return taken;
}

static struct snapshot_rule *find_rule(const struct snapshots *snapshots, uint64_t number,
                                       size_t rule)
{
    struct snapshot **slot = find(snapshots, number);
    return slot && rule < (*slot)->rule_count ? (*slot)->rules[rule] : NULL;
}

struct snapshot_rule *snapshots_find(struct snapshots *snapshots, uint64_t number, size_t rule)
{
    pthread_mutex_lock(&snapshots->lock);
    struct snapshot_rule *taken = find_rule(snapshots, number, rule);
    pthread_mutex_unlock(&snapshots->lock);
    return taken;
}

uint64_t snapshot_version(const char *name, const struct stat *status)
{
    return text_hash(name, strlen(name), fingerprint_of(status));
}

mode_t snapshot_type_of(const struct snapshot_rule *taken, const char *name)
{
    return (mode_t)u64_map_get(&taken->types, text_hash(name, strlen(name), 0));
}

void snapshot_note_type(struct snapshot_rule *taken, const char *name, mode_t type)
{
    u64_map_put(&taken->types, text_hash(name, strlen(name), 0), type);
}

size_t snapshots_count_versions(struct snapshots *snapshots, uint64_t besides, size_t rule,
                                struct u64_map *votes)
{
    size_t count = 0;
    pthread_mutex_lock(&snapshots->lock);
    for (size_t i = 0; i < snapshots->count; i++) {
        uint64_t number = snapshots->all[i]->number;
        const struct snapshot_rule *taken =
            number == besides ? NULL : find_rule(snapshots, number, rule);
        count += taken != NULL;
        for (size_t at = 0; taken && at < taken->listing.count; at++) {
            const struct saved_entry *entry = &taken->listing.entries[at];
            uint64_t version = snapshot_version(entry->name, &entry->status);
            u64_map_put(votes, version, u64_map_get(votes, version) + 1);
        }
    }
    pthread_mutex_unlock(&snapshots->lock);
    return count;
}

/* The lock keeps that snapshot from being dropped meanwhile, as it is once it has landed. */
bool snapshots_lose_files(struct snapshots *snapshots, uint64_t number, size_t rule,
                          const struct snapshot_rule *later)
{
    pthread_mutex_lock(&snapshots->lock);
    const struct snapshot_rule *taken = find_rule(snapshots, number, rule);
    bool loses = false;
    for (size_t i = 0; taken && i < taken->listing.count; i++) {
        const struct saved_entry *entry = &taken->listing.entries[i];
        mode_t type = snapshot_type_of(later, entry->name);
        loses |= entry->kind != ENTRY_DIRECTORY && !(entry->marks & SAVED_UNCHANGED) &&
                 !S_ISREG(type) && !S_ISLNK(type);
    }
    pthread_mutex_unlock(&snapshots->lock);
    return loses;
}

void snapshots_drop(struct snapshots *snapshots, uint64_t number)
{
    pthread_mutex_lock(&snapshots->lock);
    struct snapshot **slot = find(snapshots, number);
    struct snapshot *snapshot = slot ? *slot : NULL;
    if (slot)
        *slot = snapshots->all[--snapshots->count];
    pthread_mutex_unlock(&snapshots->lock);
    if (!snapshot)
        return;
    for (size_t i = 0; i < snapshot->rule_count; i++)
        free_rule(snapshots, snapshot->rules[i]);
    free(snapshot->rules);
    free(snapshot);
}

void snapshots_free(struct snapshots *snapshots)
{
    while (snapshots->count > 0)
        snapshots_drop(snapshots, snapshots->all[0]->number);
    free(snapshots->all);
    held_files_free(&snapshots->files);
    change_watch_free(&snapshots->watch);
    u64_map_free(&snapshots->pushed_names);
    u64_map_free(&snapshots->open_files);
    snapshots_init(snapshots, snapshots->files.job);
}

unsigned snapshot_marks(const struct entry *entry)
{
    return entry->saved ? entry->saved->marks : 0;
}

struct digests snapshot_digest_parts(const struct entry *entry, uint64_t from, uint64_t middle,
                                     uint64_t to)
{
    if (!entry->saved)
        return digest_parts(entry->source, from, middle, to);
    /* A held file may be replaced by its copy, and then be written to, while we read it. */
    struct stat before;
    struct stat after;
    struct digests digests = {0};
    while (entry->saved->content && stat(entry->saved->content, &before) == 0) {
        digests = digest_parts(entry->saved->content, from, MIN(middle, entry->size),
                               MIN(to, entry->size));
        if (stat(entry->saved->content, &after) < 0 || after.st_ino == before.st_ino)
            break;
    }
    return digests;
}

uint64_t snapshot_digest(const struct entry *entry, uint64_t length)
{
    if (!entry->saved && entry->kind == ENTRY_LINK)
        return digest_of(entry->source, true, length);
    return snapshot_digest_parts(entry, 0, length, length).both;
}
