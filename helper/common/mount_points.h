/* Finds our FUSE mounts, and detaches them. Neither looks into one, so a dead daemon is no harm. */
#pragma once

#include "common/text.h"

#define MOUNT_SUBTYPE "sstage"

/* Adds the mount points below `directory`. */
void mount_points_find(const char *directory, struct strings *points);
/* As an ordinary user, which takes the set-uid fusermount3. Returns false if it remains. */
bool mount_points_detach_one(const char *point);
bool mount_points_detach(const char *directory);
