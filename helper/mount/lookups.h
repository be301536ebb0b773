/* Answers the kernel's questions about names. None of these expects the lock. */
#pragma once

#include "mount/mount.h"

/* Nothing ever changes, so the kernel may keep each answer for this long. */
#define LOOKUPS_TIMEOUT 1e9

struct stat lookups_status(const struct node *node);
void lookups_find(struct mount *mount, struct node *directory, struct fuse_req *kernel,
                  const char *name);
/* `offset` counts entries, "." and ".." among them. */
void lookups_list(struct mount *mount, struct node *directory, struct fuse_req *kernel, size_t size,
                  uint64_t offset, bool with_status);
