/* Answers the kernel's reads. */
#pragma once

#include "mount/mount.h"

/* Without the lock. */
void reads_handle(struct mount *mount, struct node *file, struct fuse_req *kernel, uint64_t offset,
                  size_t length);
