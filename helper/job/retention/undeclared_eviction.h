/* Evicts the undeclared files of this user's failed jobs when space is short, and records that. */
#pragma once

#include "common/space/space_manager.h"

/* As space_manager_caches wants them, for the jobs that go with this cache. A job's files go
 * together. */
void undeclared_eviction_usage(const char *cache_dir, struct buffer *lines);
void undeclared_eviction_run(const char *cache_dir, struct idle_group share);
/* Says so if files of `job` were evicted: a directory's name, or an id. Returns whether any were.
 */
bool undeclared_eviction_tell(const char *cache_dir, const char *job);
