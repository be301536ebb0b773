/* `extract` with `cache`: finds an archive's tree in the cache, or unpacks it there. */
#pragma once

#include "engine/transfer/item.h"

/* Returns 0 once the archive has landed or been skipped, 1 if it must be queued again, or -1. */
int extract_cached(struct item *item, struct error *error);
