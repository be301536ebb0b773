/* A mount's connection to the kernel, on libfuse. */
#pragma once

#include "mount/mount.h"

/* Mounts the tree at `point`, which exists, and serves it on threads of its own. */
int session_start(struct mount *mount, const char *point, struct error *error);
