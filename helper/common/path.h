/* File system paths and object keys as text. */
#pragma once

#include <stdbool.h>

/* Either side may be empty. */
char *path_join(const char *directory, const char *name);
/* Drops "." components and extra slashes; "." itself becomes "". Leaves ".." alone. */
char *path_clean(const char *path);
/* `path` as seen from `base`, cleaned. */
char *path_absolute(const char *base, const char *path);
/* "" if there is no slash. */
char *path_parent(const char *path);
const char *path_name(const char *path);
/* What follows `directory` in `path`: "" if they are equal, NULL if it lies elsewhere. */
const char *path_below(const char *directory, const char *path);
bool path_climbs(const char *path);
/* Resolves links in as much of an absolute path as exists, which `existing` receives if set. */
char *path_resolve(const char *path, char **existing);
/* As above, but leaves the last component as it is. */
char *path_resolve_parent(const char *path);
bool path_is_directory(const char *path);
/* Where this program is. If it cannot tell, as after an upgrade, `fallback`, which may be NULL. */
char *path_own_program(const char *fallback);
/* The user's home directory, or NULL. */
const char *path_home(void);
/* Replaces a leading "~/". */
char *path_expand_home(const char *path);
