/* Finds the entries of a source in a store, while the first of them already move. */
#pragma once

#include "engine/transfer/item.h"

void listing_source(struct active_transfer *active);
/* Returns 1 if there are keys below `key`. One who may not ask has no use for them either. */
int listing_has_keys_below(struct active_transfer *active, const char *key, struct error *error);
/* As item_failed(), but a source that could not be read as an object is tried as a prefix. */
void listing_item_failed(struct item *item, const struct error *error);
