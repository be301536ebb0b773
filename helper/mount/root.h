/* Finds out what a mount's source is, before the script starts. */
#pragma once

#include "mount/mount.h"

/* Without the lock. Makes the tree's root, or fails; with ERROR_ABSENT if there is no source. */
int root_find(struct mount *mount, struct error *error);
