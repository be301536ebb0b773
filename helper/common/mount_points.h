/* Finds our FUSE mounts, and detaches them. That needs no daemon, which may be dead. */
#pragma once

#include "common/text.h"

#define MOUNT_SUBTYPE "sstage"

/* Adds the mount points at or below `directory`, oldest first. */
void mount_points_find(const char *directory, struct strings *points);
/* Whether the path leads to a mount, or into one. */
bool mount_points_hold(const char *path);
/* As an ordinary user, which takes the set-uid fusermount3. Returns false if any remains. */
bool mount_points_detach(const char *directory);
