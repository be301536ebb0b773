/* Reads one directory of a route's source, in a store or on a file system, and nothing below it. */
#pragma once

#include "engine/transfer/context.h"

struct directory_entry {
    char *name;
    mode_t mode; /* an object has a type alone */
    uint64_t size;
    struct timespec modified;
    char *version;   /* of a file */
    bool only_whole; /* as in struct object */
};

/* Sorted by name. A store may have a file and a directory of one name; the directory is first. */
struct directory {
    struct directory_entry *entries;
    size_t count;
    bool exists; /* which in a store takes a key below it, or its own marker */
};

struct directory_cursor;

/*
 * Reads the next page of the directory `name`, which is below the route's source, or "" for that
 * itself. Returns 1 if more follow. The selection is not applied, and a file system's entries have
 * only names. `*cursor` starts as NULL.
 */
int directory_read_page(struct engine *engine, const struct route *route, const char *name,
                        struct directory_cursor **cursor, struct directory *page,
                        struct error *error);
void directory_cursor_free(struct directory_cursor *cursor);
void directory_describe(struct directory_entry *entry, const struct stat *status);
/* All pages, with every entry described. */
int directory_read(struct engine *engine, const struct route *route, const char *name,
                   struct directory *directory, struct error *error);
/* Also drops a directory that came twice, and the empty object that stands for a directory. */
void directory_sort(struct directory *directory);
void directory_free(struct directory *directory);
