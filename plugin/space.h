/* Reserves the node's scratch space for jobs, and has each owner evict from their own cache. */
#pragma once

#include "common/space/space_manager.h"
#include "record.h"

/* Makes the user's cache directory, if it is not there. Without one, files just are not cached. */
void space_make_cache_dir(const struct record *record, const struct settings *settings);
int space_open_manager(struct space_manager *manager, const struct settings *settings,
                       struct error *error);
/* Holds the idle cache to cache-size=, and restores min-free=. */
void space_trim(const struct settings *settings);
/* The same, if the job that has ended may have let go of entries, or keeps anything. */
void space_trim_after(const struct record *record, const struct settings *settings);
