#include "engine/directory.h"

#include "common/path.h"
#include "engine/target/atomic_write.h"
#include "engine/target_ops.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

static void add_subdirectory(struct directory *directory, const char *name)
{
    AUTO_FREE char *first = text_slice(name, strcspn(name, "/"));
    const struct directory_entry *last =
        directory->count > 0 ? &directory->entries[directory->count - 1] : NULL;
    if (*first && !(last && S_ISDIR(last->mode) && text_equal(last->name, first)))
        *ARRAY_APPEND(directory->entries, directory->count) =
            (struct directory_entry){text_copy(first), S_IFDIR};
}

/* A store that cannot stop at directories lists all below them, which gives the same names. */
static void take_page(struct directory *directory, const struct page *page, const char *prefix)
{
    size_t length = strlen(prefix);
    directory->exists |= page->count + page->directories.count > 0;
    for (size_t i = 0; i < page->directories.count; i++)
        if (text_starts(page->directories.items[i], prefix))
            add_subdirectory(directory, page->directories.items[i] + length);
    for (const struct listed *listed = page->entries; listed < page->entries + page->count;
         listed++) {
        const char *name = text_starts(listed->key, prefix) ? listed->key + length : "";
        if (strchr(name, '/'))
            add_subdirectory(directory, name);
        else if (*name)
            *ARRAY_APPEND(directory->entries, directory->count) = (struct directory_entry){
                text_copy(name), S_IFREG, listed->size, .version = text_copy(listed->version)};
    }
}

static int read_store(struct engine *engine, const struct route *route, const char *path,
                      struct directory *directory, struct error *error)
{
    AUTO_FREE char *prefix = text_format("%s%s", path, *path ? "/" : "");
    struct page page = {.stops_at_directories = true};
    int result;
    do
        if ((result = target_list(engine, route, prefix, &page, error)) == 0)
            take_page(directory, &page, prefix);
    while (result == 0 && page.cursor);
    page_free(&page);
    directory->exists |= !*path;
    return result;
}

static int read_file_system(const char *path, struct directory *directory, struct error *error)
{
    DIR *listing = opendir(path);
    if (!listing)
        return errno == ENOENT || errno == ENOTDIR ? 0
                                                   : error_system(error, "cannot read %s", path);
    directory->exists = true;
    const struct dirent *child;
    while (errno = 0, (child = readdir(listing))) {
        struct stat status;
        if (text_equal(child->d_name, ".") || text_equal(child->d_name, "..") ||
            atomic_write_is_temporary(child->d_name))
            continue;
        if (fstatat(dirfd(listing), child->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            *ARRAY_APPEND(directory->entries, directory->count) = (struct directory_entry){
                text_copy(child->d_name), status.st_mode, (uint64_t)status.st_size, status.st_mtim,
                entry_file_version(&status)};
        else if (errno != ENOENT)
            break;
    }
    int result = errno ? error_system(error, "cannot read %s", path) : 0;
    closedir(listing);
    return result;
}

static int by_name(const void *left, const void *right)
{
    const struct directory_entry *first = left;
    const struct directory_entry *second = right;
    return strcmp(first->name, second->name) ?: S_ISDIR(second->mode) - S_ISDIR(first->mode);
}

static void entry_free(struct directory_entry *entry)
{
    free(entry->name);
    free(entry->version);
}

void directory_sort(struct directory *directory)
{
    struct directory_entry *entries = directory->entries;
    size_t kept = 0;
    if (entries)
        qsort(entries, directory->count, sizeof(*entries), by_name);
    for (size_t i = 0; i < directory->count; i++)
        if (kept > 0 && entries[i].size == 0 && text_equal(entries[kept - 1].name, entries[i].name))
            entry_free(&entries[i]);
        else
            entries[kept++] = entries[i];
    directory->count = kept;
}

int directory_read(struct engine *engine, const struct route *route, const char *name,
                   struct directory *directory, struct error *error)
{
    AUTO_FREE char *path = path_join(route->source.path, name);
    *directory = (struct directory){0};
    int result = route->source.scheme == SCHEME_FILE
                     ? read_file_system(path, directory, error)
                     : read_store(engine, route, path, directory, error);
    directory_sort(directory);
    if (result < 0)
        directory_free(directory);
    return result;
}

void directory_free(struct directory *directory)
{
    for (size_t i = 0; i < directory->count; i++)
        entry_free(&directory->entries[i]);
    free(directory->entries);
    *directory = (struct directory){0};
}
