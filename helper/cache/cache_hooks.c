#include "cache/cache_hooks.h"

#include "cache/cache_dir.h"
#include "cache/fetch_lock.h"
#include "common/io.h"
#include "common/path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LARGEST_LIST (2 * GIB)
/* The space that a stopped job had reserved must be free by the time that we take over. */
#define TAKEOVER_DELAY 2.0
#define WRITE_BITS (S_IWUSR | S_IWGRP | S_IWOTH)

static int reserve(struct space_hooks *space_hooks, struct disk_usage *amount, struct error *error)
{
    return reservation_client_reserve(((struct cache_hooks *)space_hooks)->reservation_client,
                                      amount, error);
}

static int release(struct space_hooks *space_hooks, struct disk_usage amount, struct error *error)
{
    const struct cache_hooks *hooks = (struct cache_hooks *)space_hooks;
    if (space_hooks->look_up)
        fetch_lock_show_progress(hooks->cache.cache_dir);
    if (reservation_client_release(hooks->reservation_client, amount, error) == 0)
        return 0;
    return error_prefix(error, "the job stood still for so long that its space went to others");
}

/* Some servers put an ETag in quotes in a reply, but not in a listing. */
static char *without_quotes(const char *version)
{
    bool is_quoted = *version == '"' && text_ends(version + 1, "\"");
    return is_quoted ? text_slice(version + 1, strlen(version) - 2) : text_copy(version);
}

/* On these stores, the same bytes keep their ETag when uploaded again with another mode. */
static bool version_ignores_mode(const struct location *source)
{
    return source->scheme == SCHEME_S3 || source->scheme == SCHEME_GCS;
}

/* An archive has a tree for each way in which it is unpacked, whatever its own mode is. */
static char *locate_version(const char *cache_dir, const struct store *store,
                            const struct route *route, const char *path, const char *version,
                            int64_t uploaded)
{
    static const enum rule_option_id SHAPING[] = {OPTION_INCLUDE, OPTION_EXCLUDE, OPTION_SHA256,
                                                  OPTION_SETUP};
    AUTO_BUFFER struct buffer detail = {0};
    AUTO_FREE char *bare = without_quotes(version);
    buffer_add_text(&detail, bare);
    if (!rule_option(route->rule, OPTION_EXTRACT)) {
        if (uploaded && version_ignores_mode(&route->source))
            buffer_add_format(&detail, "\n%" PRId64, uploaded);
        return cache_dir_locate(cache_dir, store, &route->source, path, buffer_text(&detail), "");
    }
    for (size_t i = 0; i < COUNT_OF(SHAPING); i++) {
        const struct strings *values = &route->rule->values[SHAPING[i]];
        for (size_t j = 0; j < values->count; j++)
            buffer_add_format(&detail, "\n%zu %zu %s", i, strlen(values->items[j]),
                              values->items[j]);
    }
    return cache_dir_locate(cache_dir, store, &route->source, path, buffer_text(&detail),
                            TREE_ENTRY_SUFFIX);
}

static char *locate(const struct cache_hooks *hooks, const struct entry *entry)
{
    return locate_version(hooks->cache.cache_dir, hooks->store, hooks->transfer->route,
                          entry->source, entry->version, entry->uploaded);
}

/*
 * Any write changes a file's time. A copy of a file keeps the time that is in its version; an
 * object's time has no fraction, so that can vouch for its size and seconds.
 */
static long seal_of(const struct entry *entry, const struct stat *status)
{
    AUTO_FREE char *bare = without_quotes(entry->version);
    uint64_t traits[] = {(uint64_t)status->st_size, (uint64_t)status->st_mtim.tv_sec};
    return (long)(text_hash(traits, sizeof(traits), text_hash(bare, strlen(bare), 0)) % 1000000000);
}

static bool is_intact(const struct cache_hooks *hooks, const struct entry *entry,
                      const struct stat *status)
{
    if (!S_ISREG(status->st_mode) || (status->st_mode & WRITE_BITS) || !(status->st_mode & S_IRUSR))
        return false;
    if (hooks->transfer->route->source.scheme != SCHEME_FILE)
        return status->st_mtim.tv_nsec == seal_of(entry, status);
    AUTO_FREE char *copy = entry_file_version(status);
    return strncmp(copy, entry->version, (size_t)(strrchr(copy, '-') - copy + 1)) == 0;
}

static bool is_cacheable(const struct cache_hooks *hooks, const struct entry *entry)
{
    return *entry->version && entry->size <= hooks->cache.limit;
}

/* `size` is what the entry takes in the cache. Tells the user why not. */
static bool check_cacheable(const struct cache_hooks *hooks, const struct entry *entry,
                            uint64_t size)
{
    if (*entry->version && size <= hooks->cache.limit)
        return true;
    AUTO_FREE char *url = location_url(&hooks->transfer->route->source, entry->source);
    if (*entry->version)
        hooks->engine->note("%s is staged without caching: its %s exceed the %s of cache-size=",
                            url, units_size(size).text, units_size(hooks->cache.limit).text);
    else
        hooks->engine->note("%s is staged without caching: the server gives it no version", url);
    return false;
}

static void note_altered(const struct cache_hooks *hooks, const struct entry *entry)
{
    AUTO_FREE char *url = location_url(&hooks->transfer->route->source, entry->source);
    hooks->engine->note("the cached copy of %s was altered, and is fetched again", url);
}

static int take_lock(const struct cache_hooks *hooks, const char *cached)
{
    double timeout = space_manager_lapse_seconds(hooks->engine->settings) + TAKEOVER_DELAY;
    return fetch_lock_take(hooks->cache.cache_dir, cached, timeout);
}

static enum lookup link_entry(const struct cache_hooks *hooks, const char *cached,
                              struct entry *entry, const char *path)
{
    struct stat status;
    if (link(cached, path) < 0)
        return errno == EXDEV ? LOOKUP_ELSEWHERE : LOOKUP_MISS;
    if (lstat(path, &status) == 0 && is_intact(hooks, entry, &status)) {
        entry->status = status;
        entry->size = (uint64_t)status.st_size;
        return LOOKUP_HIT;
    }
    note_altered(hooks, entry);
    unlink(path);
    unlink(cached);
    return LOOKUP_MISS;
}

static enum lookup look_up(struct space_hooks *space_hooks, struct entry *entry, const char *path,
                           int *lock)
{
    const struct cache_hooks *hooks = (struct cache_hooks *)space_hooks;
    AUTO_FREE char *cached = locate(hooks, entry);
    enum lookup found = *entry->version ? link_entry(hooks, cached, entry, path) : LOOKUP_MISS;
    if (found != LOOKUP_MISS || !is_cacheable(hooks, entry))
        return found;
    if ((*lock = take_lock(hooks, cached)) < 0)
        return LOOKUP_BUSY;
    /* Whoever held the lock may have finished since we looked. */
    return link_entry(hooks, cached, entry, path);
}

static void add_to_cache(struct space_hooks *space_hooks, const struct entry *entry, int fd,
                         const char *path)
{
    struct cache_hooks *hooks = (struct cache_hooks *)space_hooks;
    const struct location *source = &hooks->transfer->route->source;
    struct stat status;
    if (fstat(fd, &status) < 0 ||
        fchmod(fd, (status.st_mode & ACCESSPERMS & ~(mode_t)WRITE_BITS) | S_IRUSR) < 0)
        return;
    if (!check_cacheable(hooks, entry, entry->size))
        return;
    if (source->scheme != SCHEME_FILE)
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT},
                                         {status.st_mtim.tv_sec, seal_of(entry, &status)}});
    AUTO_FREE char *cached = locate(hooks, entry);
    hooks->added += cache_dir_add(hooks->cache.cache_dir, path, cached) == 0 ? entry->size : 0;
}

static enum lookup look_up_tree(struct space_hooks *space_hooks, const struct entry *entry,
                                struct cached_tree *tree, int *lock)
{
    const struct cache_hooks *hooks = (struct cache_hooks *)space_hooks;
    if (!*entry->version)
        return LOOKUP_MISS;
    AUTO_FREE char *cached = locate(hooks, entry);
    if (tree_entry_open(cached, tree) && tree_entry_is_intact(tree))
        return LOOKUP_HIT;
    tree_entry_close(tree);
    if ((*lock = take_lock(hooks, cached)) < 0)
        return LOOKUP_BUSY;
    /* Whoever held the lock may have finished since we looked. */
    if (!tree_entry_open(cached, tree))
        return LOOKUP_MISS;
    if (tree_entry_is_intact(tree))
        return LOOKUP_HIT;
    note_altered(hooks, entry);
    tree_entry_withdraw(tree);
    tree_entry_close(tree);
    return LOOKUP_MISS;
}

static int create_tree(struct space_hooks *space_hooks, const struct entry *entry,
                       struct cached_tree *tree, struct error *error)
{
    AUTO_FREE char *cached = locate((struct cache_hooks *)space_hooks, entry);
    return tree_entry_create(cached, tree, error);
}

static int add_tree(struct space_hooks *space_hooks, const struct entry *entry,
                    struct cached_tree *tree, struct error *error)
{
    struct cache_hooks *hooks = (struct cache_hooks *)space_hooks;
    AUTO_FREE char *cached = locate(hooks, entry);
    AUTO_FREE char *url = location_url(&hooks->transfer->route->source, entry->source);
    struct disk_usage usage;
    if (tree_entry_seal(tree, &usage, error) < 0)
        return error_prefix(error, "cannot cache %s", url);
    if (check_cacheable(hooks, entry, usage.bytes) && tree_entry_publish(tree, cached))
        hooks->added += usage.bytes;
    return 0;
}

static void end_tree(struct space_hooks *space_hooks, struct cached_tree *tree, bool has_landed)
{
    struct held_trees *held = ((struct cache_hooks *)space_hooks)->cache.held;
    if (held && has_landed)
        held_trees_add(held, tree);
    else
        tree_entry_close(tree);
}

static const struct tree_hooks TREE_HOOKS = {look_up_tree, create_tree, add_tree, end_tree};

static void add_to_listing(struct space_hooks *space_hooks, const struct entry *entry)
{
    struct cache_hooks *hooks = (struct cache_hooks *)space_hooks;
    if (!hooks->is_listing)
        return;
    pthread_mutex_lock(&hooks->lock);
    manifest_add(&hooks->list,
                 &(struct manifest_entry){entry->kind, entry->in_parts, entry->size, entry->version,
                                          entry->name, .uploaded = entry->uploaded});
    pthread_mutex_unlock(&hooks->lock);
}

static bool has_commits(const struct cache_hooks *hooks)
{
    return hooks->store && hooks->store->operations->pin;
}

/* What is no longer cached must come from the commit that was listed, as must other rules' files.
 */
static bool pin_listed_commit(struct cache_hooks *hooks)
{
    struct manifest *manifest = &hooks->manifest;
    if (manifest->length < COMMIT_LENGTH)
        return false;
    manifest->length -= COMMIT_LENGTH;
    AUTO_FREE char *listed = text_slice(manifest->records + manifest->length, COMMIT_LENGTH);
    struct commit commit = commit_from_text(listed);
    return hooks->store->operations->pin(hooks->store, &commit, &(struct error){0}) == 0 &&
           text_equal(commit.id, listed);
}

static bool add_commit_to_list(struct cache_hooks *hooks)
{
    struct commit commit = {0};
    if (hooks->store->operations->pin(hooks->store, &commit, &(struct error){0}) < 0)
        return false;
    buffer_add_text(&hooks->list, commit.id);
    return *commit.id;
}

/* A stored list has its records, their commit if the store has commits, and the hash of those. */
static bool load_list(struct cache_hooks *hooks)
{
    struct buffer *list = &hooks->list;
    struct error ignored;
    uint64_t hash;
    if (io_read_file(hooks->list_path, LARGEST_LIST, list, &ignored) < 0 ||
        list->length < sizeof(hash))
        return false;
    hooks->manifest = (struct manifest){list->data, list->length - sizeof(hash)};
    hash = text_hash(list->data, hooks->manifest.length, 0);
    utimensat(AT_FDCWD, hooks->list_path, NULL, 0);
    return memcmp(&hash, list->data + hooks->manifest.length, sizeof(hash)) == 0 &&
           (!has_commits(hooks) || pin_listed_commit(hooks));
}

static void use_list(struct cache_hooks *hooks)
{
    struct transfer *transfer = hooks->transfer;
    AUTO_FREE char *selection = route_describe_selection(transfer->route);
    hooks->list_path =
        cache_dir_locate(hooks->cache.cache_dir, hooks->store, &transfer->route->source,
                         transfer->route->source.path, selection, " (listing)");
    hooks->is_listing = !load_list(hooks);
    if (hooks->is_listing) {
        buffer_free(&hooks->list);
    } else {
        transfer->manifest = &hooks->manifest;
        transfer->manifest_is_old = true;
    }
}

int cache_hooks_begin(struct cache_hooks *hooks, struct transfer *transfer, struct engine *engine,
                      struct reservation_client *reservation_client, struct cache cache,
                      struct error *error)
{
    const struct route *route = transfer->route;
    const char *cache_option = rule_option(route->rule, OPTION_CACHE);
    *hooks = (struct cache_hooks){{reserve, release},
                                  reservation_client,
                                  cache,
                                  engine,
                                  transfer,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    transfer->space_hooks = &hooks->space_hooks;
    if (!cache_option)
        return 0;
    hooks->space_hooks =
        (struct space_hooks){reserve, release, look_up, add_to_cache, add_to_listing, &TREE_HOOKS};
    if (route->source.scheme != SCHEME_FILE) {
        hooks->store = registry_open(&engine->stores, &route->source, route->rule, error);
        if (!hooks->store)
            return -1;
    }
    if (*cache_option && !transfer->manifest)
        use_list(hooks);
    return 0;
}

bool cache_hooks_has(const struct cache *cache, struct engine *engine, const struct route *route,
                     const struct manifest_entry *entry)
{
    if (!rule_option(route->rule, OPTION_CACHE))
        return false;
    const struct store *store =
        route->source.scheme == SCHEME_FILE
            ? NULL
            : registry_open(&engine->stores, &route->source, route->rule, &(struct error){0});
    AUTO_FREE char *path = location_path_below(&route->source, entry->name);
    AUTO_FREE char *cached =
        locate_version(cache->cache_dir, store, route, path, entry->version, entry->uploaded);
    return access(cached, F_OK) == 0;
}

void cache_hooks_end(struct cache_hooks *hooks)
{
    const struct transfer *transfer = hooks->transfer;
    if (hooks->is_listing && hooks->list.length > 0 && transfer->seconds > 0 && !transfer->failed &&
        (!has_commits(hooks) || add_commit_to_list(hooks))) {
        uint64_t hash = text_hash(hooks->list.data, hooks->list.length, 0);
        buffer_add(&hooks->list, &hash, sizeof(hash));
        cache_dir_save(hooks->cache.cache_dir, hooks->list_path, &hooks->list);
    }
    buffer_free(&hooks->list);
    text_replace(&hooks->list_path, NULL);
}
