#include "engine/directory.h"

#include "common/path.h"
#include "engine/target/atomic_write.h"
#include "engine/target_ops.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define NAMES_IN_A_PAGE 1000

struct directory_cursor {
    struct page page;
    struct directory names; /* all that a file system's directory has */
    size_t next;
};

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
            *ARRAY_APPEND(directory->entries, directory->count) =
                (struct directory_entry){text_copy(name),
                                         S_IFREG,
                                         listed->size,
                                         {listed->modified},
                                         text_copy(listed->version),
                                         listed->only_whole};
    }
}

static int read_names(const char *path, struct directory *directory, struct error *error)
{
    DIR *listing = opendir(path);
    if (!listing)
        return errno == ENOENT || errno == ENOTDIR ? 0
                                                   : error_system(error, "cannot read %s", path);
    directory->exists = true;
    for (const struct dirent *child; errno = 0, (child = readdir(listing));)
        if (!text_equal(child->d_name, ".") && !text_equal(child->d_name, "..") &&
            !atomic_write_is_temporary(child->d_name))
            ARRAY_APPEND(directory->entries, directory->count)->name = text_copy(child->d_name);
    int result = errno ? error_system(error, "cannot read %s", path) : 0;
    closedir(listing);
    directory_sort(directory);
    return result;
}

static int read_file_system(const char *path, struct directory_cursor *cursor,
                            struct directory *page, struct error *error)
{
    struct directory *names = &cursor->names;
    if (!names->exists && read_names(path, names, error) < 0)
        return -1;
    page->exists = names->exists;
    for (size_t i = 0; i < NAMES_IN_A_PAGE && cursor->next < names->count; i++) {
        *ARRAY_APPEND(page->entries, page->count) = names->entries[cursor->next];
        names->entries[cursor->next++].name = NULL;
    }
    return cursor->next < names->count;
}

int directory_read_page(struct engine *engine, const struct route *route, const char *name,
                        struct directory_cursor **cursor, struct directory *page,
                        struct error *error)
{
    AUTO_FREE char *path = path_join(route->source.path, name);
    if (!*cursor)
        *cursor = memory_new(sizeof(**cursor));
    if (route->source.scheme == SCHEME_FILE)
        return read_file_system(path, *cursor, page, error);
    AUTO_FREE char *directory = text_format("%s%s", path, *path ? "/" : "");
    AUTO_FREE char *prefix =
        text_format("%s%s", directory, *name ? "" : route->selection.name_prefix);
    struct page *listed = &(*cursor)->page;
    listed->stops_at_directories = true;
    if (target_list(engine, route, prefix, listed, error) < 0)
        return -1;
    take_page(page, listed, directory);
    page->exists |= !*path;
    directory_sort(page);
    page_clear(listed);
    return listed->cursor != NULL;
}

void directory_cursor_free(struct directory_cursor *cursor)
{
    if (!cursor)
        return;
    page_free(&cursor->page);
    directory_free(&cursor->names);
    free(cursor);
}

void directory_describe(struct directory_entry *entry, const struct stat *status)
{
    entry->mode = status->st_mode;
    entry->size = (uint64_t)status->st_size;
    entry->modified = status->st_mtim;
    text_replace(&entry->version, S_ISREG(status->st_mode) ? entry_file_version(status) : NULL);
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
    if (!entries)
        return;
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
    struct directory_cursor *cursor = NULL;
    *directory = (struct directory){0};
    int result;
    do {
        struct directory page = {0};
        result = directory_read_page(engine, route, name, &cursor, &page, error);
        for (size_t i = 0; i < page.count; i++)
            *ARRAY_APPEND(directory->entries, directory->count) = page.entries[i];
        directory->exists |= page.exists;
        free(page.entries);
    } while (result > 0);
    directory_cursor_free(cursor);
    AUTO_FREE char *parent = path_join(route->source.path, name);
    for (size_t i = 0; result == 0 && i < directory->count; i++) {
        struct directory_entry *entry = &directory->entries[i];
        AUTO_FREE char *path = entry->mode ? NULL : path_join(parent, entry->name);
        struct stat status;
        if (path && lstat(path, &status) == 0)
            directory_describe(entry, &status);
        else if (path && errno != ENOENT)
            result = error_system(error, "cannot read %s", path);
    }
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
