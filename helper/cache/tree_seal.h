/* Makes an unpacked tree read-only, and tells whether anything in it has changed since. */
#pragma once

#include "engine/transfer/transfer.h"

/* Both return false if they could not reach all of the tree. */
bool tree_seal_protect(const char *path);
/* Hashes each name with its inode, mode, size and modification time. Counts the tree's files. */
bool tree_seal_read(struct cached_tree *tree, uint64_t *seal);
