#include "cache/cache_hooks.h"

#include "cache/cache_dir.h"
#include "cache/fetch_lock.h"
#include "common/io.h"
#include "engine/transfer/active.h"
#include "engine/transfer/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LARGEST_LIST (2 * GIB)
/* The space that a stopped job was promised must be free by the time that we take over. */
#define TAKEOVER_DELAY 2.0
#define WRITE_BITS (S_IWUSR | S_IWGRP | S_IWOTH)

static int claim(struct keeper *keeper, struct amount *amount, struct error *error)
{
    return allowance_claim(((struct keeping *)keeper)->allowance, amount, error);
}

static void release(struct keeper *keeper, struct amount amount)
{
    const struct keeping *keeping = (struct keeping *)keeper;
    struct error error;
    if (keeper->look_up)
        turn_show_progress(keeping->cache.shelf);
    if (allowance_release(keeping->allowance, amount, &error) == 0)
        return;
    error_prefix(&error, "the job stood still for so long that its space went to others");
    for (size_t i = 0; i < keeping->engine->flow_count; i++)
        if (keeping->engine->flows[i].transfer == keeping->transfer)
            flow_fail(&keeping->engine->flows[i], &error);
}

static void add_field(struct buffer *identity, const char *text)
{
    buffer_add(identity, text ? text : "", text ? strlen(text) + 1 : 1);
}

/* The whole address counts, query and all. `detail` is a version, or what a listing selects. */
static char *locate(const struct keeping *keeping, const char *path, const char *detail,
                    const char *suffix)
{
    const struct location *source = &keeping->transfer->route->source;
    AUTO_FREE char *url = location_url(source, path);
    AUTO_BUFFER struct buffer identity = {0};
    const char *fields[] = {keeping->endpoint, url, source->bucket, path, detail, suffix};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        add_field(&identity, fields[i]);
    AUTO_FREE char *shown = text_format("%s%s", url, suffix);
    return shelf_path(keeping->cache.shelf, &identity, shown);
}

/*
 * Any write changes a file's time. A copy of a file keeps the time that is in its version; an
 * object's time has no fraction, so that can vouch for its size and seconds.
 */
static long seal_of(const struct entry *entry, const struct stat *status)
{
    uint64_t traits[] = {(uint64_t)status->st_size, (uint64_t)status->st_mtim.tv_sec};
    return (long)(text_hash(traits, sizeof(traits),
                            text_hash(entry->version, strlen(entry->version), 0)) %
                  1000000000);
}

static bool is_intact(const struct keeping *keeping, const struct entry *entry,
                      const struct stat *status)
{
    if (!S_ISREG(status->st_mode) || (status->st_mode & WRITE_BITS) || !(status->st_mode & S_IRUSR))
        return false;
    if (keeping->transfer->route->source.scheme != SCHEME_FILE)
        return status->st_mtim.tv_nsec == seal_of(entry, status);
    AUTO_FREE char *copy = entry_file_version(status);
    return strncmp(copy, entry->version, (size_t)(strrchr(copy, '-') - copy + 1)) == 0;
}

static bool is_cacheable(const struct keeping *keeping, const struct entry *entry)
{
    return *entry->version && entry->size <= keeping->cache.limit;
}

static enum lookup link_entry(const struct keeping *keeping, const char *cached,
                              struct entry *entry, const char *path)
{
    struct stat status;
    if (link(cached, path) < 0)
        return errno == EXDEV ? LOOKUP_ELSEWHERE : LOOKUP_MISS;
    if (lstat(path, &status) == 0 && is_intact(keeping, entry, &status)) {
        entry->status = status;
        entry->size = (uint64_t)status.st_size;
        return LOOKUP_HIT;
    }
    AUTO_FREE char *url = location_url(&keeping->transfer->route->source, entry->source);
    keeping->engine->note("the cached copy of %s was altered, and is fetched again", url);
    unlink(path);
    unlink(cached);
    return LOOKUP_MISS;
}

static enum lookup look_up(struct keeper *keeper, struct entry *entry, const char *path, int *lock)
{
    const struct keeping *keeping = (struct keeping *)keeper;
    AUTO_FREE char *cached = locate(keeping, entry->source, entry->version, "");
    enum lookup found = *entry->version ? link_entry(keeping, cached, entry, path) : LOOKUP_MISS;
    if (found != LOOKUP_MISS || !is_cacheable(keeping, entry))
        return found;
    double patience = room_patience(keeping->engine->settings) + TAKEOVER_DELAY;
    if ((*lock = turn_take(keeping->cache.shelf, cached, patience)) < 0)
        return LOOKUP_BUSY;
    /* Whoever held the lock may have finished since we looked. */
    return link_entry(keeping, cached, entry, path);
}

static void keep(struct keeper *keeper, const struct entry *entry, int fd, const char *path)
{
    struct keeping *keeping = (struct keeping *)keeper;
    const struct location *source = &keeping->transfer->route->source;
    struct stat status;
    if (fstat(fd, &status) < 0 ||
        fchmod(fd, (status.st_mode & ACCESSPERMS & ~(mode_t)WRITE_BITS) | S_IRUSR) < 0)
        return;
    if (!is_cacheable(keeping, entry)) {
        AUTO_FREE char *url = location_url(source, entry->source);
        if (*entry->version)
            keeping->engine->note(
                "%s is staged without caching: its %s exceed the %s of cache-size=", url,
                units_size(entry->size).text, units_size(keeping->cache.limit).text);
        else
            keeping->engine->note("%s is staged without caching: the server gives it no version",
                                  url);
        return;
    }
    if (source->scheme != SCHEME_FILE)
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT},
                                         {status.st_mtim.tv_sec, seal_of(entry, &status)}});
    AUTO_FREE char *cached = locate(keeping, entry->source, entry->version, "");
    int result = link(path, cached);
    if (result < 0 && errno == ENOENT) {
        shelf_prepare(keeping->cache.shelf);
        result = link(path, cached);
    }
    keeping->added += result == 0 ? entry->size : 0;
}

static void note_landing(struct keeper *keeper, const struct entry *entry)
{
    struct keeping *keeping = (struct keeping *)keeper;
    if (!keeping->is_listing)
        return;
    pthread_mutex_lock(&keeping->lock);
    roster_add(&keeping->list, &(struct roster_entry){entry->kind, entry->in_parts, entry->size,
                                                      entry->version, entry->name});
    pthread_mutex_unlock(&keeping->lock);
}

/* A stored list ends in the hash of its records. */
static bool load_list(struct keeping *keeping)
{
    struct buffer *list = &keeping->list;
    struct error ignored;
    uint64_t hash;
    if (io_read_file(keeping->list_path, LARGEST_LIST, list, &ignored) < 0 ||
        list->length < sizeof(hash))
        return false;
    keeping->roster = (struct roster){list->data, list->length - sizeof(hash)};
    hash = text_hash(list->data, keeping->roster.length, 0);
    utimensat(AT_FDCWD, keeping->list_path, NULL, 0);
    return memcmp(&hash, list->data + keeping->roster.length, sizeof(hash)) == 0;
}

static void use_list(struct keeping *keeping)
{
    struct transfer *transfer = keeping->transfer;
    const struct rule *rule = transfer->route->rule;
    AUTO_FREE char *includes = strings_join(&rule->values[OPTION_INCLUDE], "\n");
    AUTO_FREE char *excludes = strings_join(&rule->values[OPTION_EXCLUDE], "\n");
    AUTO_FREE char *selection = text_format("%s\n+%s\n-%s", rule->path, includes, excludes);
    keeping->list_path = locate(keeping, transfer->route->source.path, selection, " (listing)");
    keeping->is_listing = !load_list(keeping);
    if (keeping->is_listing) {
        buffer_free(&keeping->list);
    } else {
        transfer->roster = &keeping->roster;
        transfer->roster_is_old = true;
    }
}

int keeping_begin(struct keeping *keeping, struct transfer *transfer, struct engine *engine,
                  struct allowance *allowance, struct cache cache, struct error *error)
{
    const struct route *route = transfer->route;
    const char *manner = rule_option(route->rule, OPTION_CACHE);
    *keeping = (struct keeping){{claim, release}, allowance, cache,
                                engine,           transfer,  .lock = PTHREAD_MUTEX_INITIALIZER};
    transfer->keeper = &keeping->keeper;
    if (!manner)
        return 0;
    keeping->keeper = (struct keeper){claim, release, look_up, keep, note_landing};
    if (route->source.scheme != SCHEME_FILE) {
        const struct store *store =
            registry_open(&engine->stores, &route->source, route->rule, error);
        if (!store)
            return -1;
        keeping->endpoint = FIRST_OF(store->endpoint, store->account);
    }
    if (*manner && !transfer->roster)
        use_list(keeping);
    return 0;
}

void keeping_end(struct keeping *keeping)
{
    const struct transfer *transfer = keeping->transfer;
    if (keeping->is_listing && keeping->list.length > 0 && transfer->seconds > 0 &&
        !transfer->failed) {
        uint64_t hash = text_hash(keeping->list.data, keeping->list.length, 0);
        struct error ignored;
        buffer_add(&keeping->list, &hash, sizeof(hash));
        shelf_prepare(keeping->cache.shelf);
        io_save_file(keeping->list_path, keeping->list.data, keeping->list.length, &ignored);
    }
    buffer_free(&keeping->list);
    text_replace(&keeping->list_path, NULL);
}
