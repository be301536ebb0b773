/* Reserves scratch space for one item, and releases it as the item is written. */
#pragma once

#include "engine/transfer/item.h"

/* Raises the item's reservation to `bytes` in all. */
int item_reserve(struct item *item, uint64_t bytes, struct error *error);
/* That much of the reservation is on the disk now. */
void item_filled(struct item *item, uint64_t bytes);
bool item_is_cached(const struct item *item);

/* Returns whether the item goes on; if not, it has failed. */
bool item_reserve_whole(struct item *item);
