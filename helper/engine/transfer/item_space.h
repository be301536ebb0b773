/* An item's dealings with its transfer's keeper: room in scratch, or a copy in the cache. */
#pragma once

#include "engine/transfer/item.h"

/* Raises the item's claim on scratch to `bytes` in all. */
int item_reserve(struct item *item, uint64_t bytes, struct error *error);
/* That much of the claim is on the disk now. */
void item_filled(struct item *item, uint64_t bytes);
bool item_is_cached(const struct item *item);

/* These two return whether the item goes on; if not, it has been ended or queued again. */
bool item_reserve_whole(struct item *item);
bool item_miss_cache(struct item *item);
/* Gives up what is left of the claim, and the right to fetch the entry. */
void item_let_go(struct item *item);
