#include "cache/cache_dir.h"

#include "cache/tree_entry.h"
#include "common/io.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "net/checksum.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define HASH_BYTES 16
#define LONGEST_URL 120
#define SLASH '|'
#define OWNED_BY ", for %s)"
#define SECTOR_SIZE 512

static struct buffer boot;

static void read_boot(void)
{
    struct error ignored;
    io_read_file("/proc/sys/kernel/random/boot_id", KIB, &boot, &ignored);
}

/* Entries are not synced, so a crash could leave them hollow: those of an earlier boot are never
 * found. */
static char *entry_path(const char *cache_dir, const struct buffer *identity, const char *url)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_boot);
    struct hasher hasher;
    hasher_start(&hasher, CHECKSUM_SHA256);
    hasher_add(&hasher, (char[]){CACHE_DIR_FORMAT}, 1);
    hasher_add(&hasher, boot.data, boot.length);
    hasher_add(&hasher, identity->data, identity->length);
    struct buffer path = {0};
    buffer_add_text(&path, cache_dir);
    buffer_add_text(&path, "/" CACHE_ENTRIES "/");
    buffer_add_hex(&path, hasher_finish(&hasher).bytes, HASH_BYTES);
    size_t start = path.length;
    buffer_add_text(&path, url + (strlen(url) - MIN(strlen(url), LONGEST_URL)));
    for (char *slash = path.data + start; (slash = strchr(slash, '/'));)
        *slash = SLASH;
    return buffer_take(&path);
}

/* The whole address counts, query and all, but revisions share the files that they have in common.
 */
char *cache_dir_locate(const char *cache_dir, const struct store *store,
                       const struct location *source, const char *path, const char *detail,
                       const char *suffix)
{
    struct location plain = location_without_revision(source);
    AUTO_FREE char *url = location_url(&plain, path);
    AUTO_BUFFER struct buffer identity = {0};
    const char *fields[] = {store ? FIRST_OF(store->endpoint, store->account) : NULL,
                            url,
                            plain.bucket,
                            path,
                            detail,
                            suffix};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        buffer_add(&identity, fields[i] ?: "", strlen(fields[i] ?: "") + 1);
    location_free(&plain);
    AUTO_FREE char *shown = text_format("%s%s", url, suffix);
    return entry_path(cache_dir, &identity, shown);
}

char *cache_dir_suffix(const char *what, const char *owner)
{
    return owner ? text_format(" (%s" OWNED_BY, what, owner) : text_format(" (%s)", what);
}

char *cache_dir_url(const char *name)
{
    const char *tail = name + strnlen(name, 2 * (size_t)HASH_BYTES);
    char *url = text_format("%s%s", strlen(tail) == LONGEST_URL ? "..." : "", tail);
    for (char *slash = url; (slash = strchr(slash, SLASH));)
        *slash = '/';
    return url;
}

/* Eviction takes the directory of entries along with the last of them. */
static void prepare(const char *cache_dir)
{
    AUTO_FREE char *entries = path_join(cache_dir, CACHE_ENTRIES);
    mkdir(entries, S_IRWXU);
}

int cache_dir_add(const char *cache_dir, const char *file, const char *entry)
{
    int result = linkat(AT_FDCWD, file, AT_FDCWD, entry, AT_SYMLINK_FOLLOW);
    if (result == 0 || errno != ENOENT)
        return result;
    prepare(cache_dir);
    return linkat(AT_FDCWD, file, AT_FDCWD, entry, AT_SYMLINK_FOLLOW);
}

void cache_dir_save(const char *cache_dir, const char *entry, const struct buffer *bytes)
{
    struct error ignored;
    prepare(cache_dir);
    io_save_file(entry, buffer_text(bytes), bytes->length, &ignored);
}

static int by_last_use(const void *left, const void *right)
{
    uint64_t a = ((const struct cache_dir_entry *)left)->last_use;
    uint64_t b = ((const struct cache_dir_entry *)right)->last_use;
    return (a > b) - (a < b);
}

static char *path_of(const char *cache_dir, const struct cache_dir_entry *entry)
{
    return text_format("%s/" CACHE_ENTRIES "/%s", cache_dir, entry->name);
}

static bool look_at(const char *cache_dir, int directory, struct cache_dir_entry *entry)
{
    struct stat status;
    if (fstatat(directory, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        S_ISDIR(status.st_mode))
        return false;
    entry->usage = (struct disk_usage){(uint64_t)status.st_blocks * SECTOR_SIZE, 1};
    entry->last_use =
        (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec;
    entry->is_tree = tree_entry_is_record(entry->name, &status);
    AUTO_FREE char *record = entry->is_tree ? path_of(cache_dir, entry) : NULL;
    entry->in_use = record ? tree_entry_measure(record, &entry->usage) : status.st_nlink > 1;
    return true;
}

static int open_entries(const char *cache_dir)
{
    AUTO_FREE char *path = path_join(cache_dir, CACHE_ENTRIES);
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Names take most of the memory, so entries used after `named_until` go without. */
static size_t read_entries(const char *cache_dir, uint64_t named_until,
                           struct cache_dir_entry **entries)
{
    int fd = open_entries(cache_dir);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    size_t count = 0;
    *entries = NULL;
    for (struct dirent *child; listing && (child = readdir(listing));) {
        struct cache_dir_entry entry = {child->d_name};
        if (!look_at(cache_dir, fd, &entry))
            continue;
        entry.name = entry.last_use <= named_until ? text_copy(entry.name) : NULL;
        *ARRAY_APPEND(*entries, count) = entry;
    }
    if (listing)
        closedir(listing);
    if (*entries)
        qsort(*entries, count, sizeof(**entries), by_last_use);
    return count;
}

size_t cache_dir_list(const char *cache_dir, struct cache_dir_entry **entries)
{
    return read_entries(cache_dir, UINT64_MAX, entries);
}

void cache_dir_free_list(struct cache_dir_entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(entries[i].name);
    free(entries);
}

void cache_dir_each_inode(const char *cache_dir, void (*visit)(void *context, uint64_t inode),
                          void *context)
{
    int fd = open_entries(cache_dir);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *child; listing && (child = readdir(listing));)
        visit(context, child->d_ino);
    if (listing)
        closedir(listing);
}

void cache_dir_remove_owned(const char *cache_dir, const char *owner)
{
    AUTO_FREE char *ending = text_format(OWNED_BY, owner);
    int fd = open_entries(cache_dir);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *child; listing && (child = readdir(listing));)
        if (text_ends(child->d_name, ending))
            unlinkat(fd, child->d_name, 0);
    if (listing)
        closedir(listing);
}

void cache_dir_usage(const char *cache_dir, struct buffer *lines)
{
    struct cache_dir_entry *entries;
    size_t count = read_entries(cache_dir, 0, &entries);
    size_t step = MAX(1, howmany(count, SPACE_USAGE_LINES));
    for (size_t first = 0; first < count; first += step) {
        struct idle_group idle = {0};
        for (size_t i = first; i < MIN(first + step, count); i++)
            if (!entries[i].in_use)
                idle = (struct idle_group){entries[i].last_use,
                                           disk_usage_sum(idle.amount, entries[i].usage)};
        if (idle.amount.inodes > 0)
            buffer_add_format(lines, "%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", idle.last_use,
                              idle.amount.bytes, idle.amount.inodes);
    }
    cache_dir_free_list(entries, count);
}

/*
 * A job that links an entry just as it goes keeps its own link, so this needs no lock. What another
 * eviction has taken meanwhile counts as freed.
 */
static struct disk_usage evict(const char *cache_dir, struct idle_group share, uint64_t since)
{
    struct cache_dir_entry *entries;
    size_t count = read_entries(cache_dir, share.last_use, &entries);
    AUTO_CLOSE int fd = open_entries(cache_dir);
    struct disk_usage freed = {0};
    for (size_t i = 0; i < count && entries[i].name && !disk_usage_fits(share.amount, freed); i++) {
        struct cache_dir_entry *entry = &entries[i];
        if (entry->in_use || entry->last_use < since ||
            (look_at(cache_dir, fd, entry) && entry->in_use))
            continue;
        AUTO_FREE char *record = entry->is_tree ? path_of(cache_dir, entry) : NULL;
        if (record ? tree_entry_evict(record)
                   : unlinkat(fd, entry->name, 0) == 0 || errno == ENOENT)
            freed = disk_usage_sum(freed, entry->usage);
    }
    cache_dir_free_list(entries, count);
    AUTO_FREE char *path = path_join(cache_dir, CACHE_ENTRIES);
    rmdir(path);
    return freed;
}

struct disk_usage cache_dir_evict(const char *cache_dir, struct idle_group share)
{
    return evict(cache_dir, share, 0);
}

void cache_dir_evict_used_since(const char *cache_dir, uint64_t time)
{
    evict(cache_dir, CACHE_DIR_ALL_IDLE, time);
}

void cache_dir_list_jobs(const char *cache_dir, struct strings *directories)
{
    bool is_private = text_starts(path_name(cache_dir), CACHE_PATH_PRIVATE_NAME);
    AUTO_FREE char *parent = path_parent(cache_dir);
    AUTO_FREE char *scratch = path_parent(parent);
    AUTO_FREE char *root = is_private ? text_copy(parent) : path_join(scratch, SCRATCH_JOBS);
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(root, &names);
    for (size_t i = 0; i < names.count; i++)
        if (!is_private || text_starts(names.items[i], "sstage."))
            strings_take(directories, path_join(root, names.items[i]));
}

int cache_dir_make_private(const char *cache_dir, struct error *error)
{
    struct stat status;
    if ((mkdir(cache_dir, S_IRWXU) < 0 && errno != EEXIST) || lstat(cache_dir, &status) < 0)
        return error_system(error, "cannot create %s", cache_dir);
    if (!S_ISDIR(status.st_mode) || status.st_uid != getuid() ||
        (status.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(
            error, "%s is not a directory of yours alone; choose another --scratch=", cache_dir);
    return 0;
}
