/* Recognises a copy of ours that no journal knows of. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Whether `path` has the kind, size, modification time and content of `original`. */
bool same_file_is_at(const char *path, const char *original);
bool same_file_has_same_time(const struct stat *left, const struct stat *right);
/* Whether `path` has the file `original`, or all of that tree, going by sizes and times alone. */
bool same_file_seems_within(const char *path, const char *original);
