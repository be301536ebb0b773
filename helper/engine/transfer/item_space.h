/* An item's dealings with its transfer's keeper: room in scratch, or a copy in the cache. */
#pragma once

#include "engine/transfer/item.h"

/* Raises the item's claim on scratch to `bytes` in all. */
int item_reserve(struct item *item, uint64_t bytes, struct error *error);
/* That much of the claim is on the disk now. */
void item_filled(struct item *item, uint64_t bytes);
bool item_is_cached(const struct item *item);

/* Returns whether the item goes on; if not, it has failed. */
bool item_reserve_whole(struct item *item);
