/* Gives a job a tree from the cache: as one symbolic link, or as a hard link to each file. */
#pragma once

#include "engine/transfer/item.h"

/* `archive` is the item that the tree was unpacked from. It is not ended. */
int tree_links_make(const struct item *archive, const struct cached_tree *tree,
                    struct error *error);
