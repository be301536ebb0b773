/* Sets a mount up, and sees to what no request starts. Neither function expects the lock. */
#pragma once

#include "mount/blocks.h"

/* `mount` has its lock, cache and owner. Fails with ERROR_ABSENT if there is no source. */
int life_open(struct mount *mount, struct engine *engine, struct transfer *transfer,
              struct error *error);
/* Call several times a second. */
void life_tick(struct mount *mount);
