/* The node's room: promises of scratch space to jobs, and eviction by each owner. */
#pragma once

#include "common/space/space_manager.h"
#include "record.h"

/* Makes the user's cache directory, if it is not there. Without one, files just are not cached. */
void caches_admit(const struct record *record, const struct settings *settings);
int caches_open_room(struct room *room, const struct settings *settings, struct error *error);
/* A job has let go of its entries: holds the idle cache to cache-size=, and restores min-free=. */
void caches_trim_after(const struct record *record, const struct settings *settings);
