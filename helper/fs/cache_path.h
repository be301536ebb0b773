/* Where our cache is, in relation to a job's directory. */
#pragma once

#include <stdbool.h>

#define CACHE_PATH_PRIVATE_NAME "sstage-cache."

/* The cache of `sstage run`, in a scratch root that others may share. */
char *cache_path_private(const char *root);
char *cache_path_of_job(const char *directory, bool has_plugin);
/* Whether `path` lies in the cache that goes with this $STAGE_DIR. Both are resolved. */
bool cache_path_holds(const char *stage_dir, const char *path);
