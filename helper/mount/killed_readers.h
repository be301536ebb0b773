/*
 * A process cannot die while we hold a request of its own, and Slurm drains a node on which a
 * killed process stays. So such a request is answered without waiting for the source.
 */
#pragma once

#include "mount/mount.h"

/* Call now and then. This is no failure of the mount. */
void killed_readers_release(struct mount *mount);
