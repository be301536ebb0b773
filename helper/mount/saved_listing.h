/* With cache=immutable, keeps each directory's listing in the cache for later jobs. */
#pragma once

#include "mount/mount.h"

/* Needs no lock. False unless the whole listing was there. */
bool saved_listing_read(const struct mount *mount, const struct node *directory,
                        struct directory *listing);
void saved_listing_write(const struct mount *mount, const struct node *directory);
void saved_listing_remove(const struct mount *mount, const struct node *directory);
