/* Reads one directory of a route's source, in a store or on a file system, and nothing below it. */
#pragma once

#include "engine/transfer/context.h"

struct directory_entry {
    char *name;
    mode_t mode; /* an object has a type alone */
    uint64_t size;
    struct timespec modified;
    char *version; /* of a file */
};

/* Sorted by name. A store may have a file and a directory of one name; the directory is first. */
struct directory {
    struct directory_entry *entries;
    size_t count;
    bool exists; /* which in a store takes a key below it, or its own marker */
};

/* `name` is below the route's source, and "" for that itself. The selection is not applied. */
int directory_read(struct engine *engine, const struct route *route, const char *name,
                   struct directory *directory, struct error *error);
/* Also drops a directory that came twice, and the empty object that stands for a directory. */
void directory_sort(struct directory *directory);
void directory_free(struct directory *directory);
