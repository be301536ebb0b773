/* Fetches blocks of one version of a file, on the engine's workers. */
#pragma once

#include "mount/blocks.h"

/* Queues those of the blocks that are absent, and raises the purpose of those on their way. */
void fetch_blocks(struct mount *mount, struct node *file, uint32_t first, uint32_t count,
                  enum purpose purpose);
/* Without the lock. Reads bytes that are not worth a block. */
int fetch_range(struct mount *mount, const struct node *file, uint64_t offset, size_t length,
                char *bytes, struct error *error);
/* Queues the sweeps again that found no room. */
void fetch_resume_sweeps(struct mount *mount);
