/* Finds the entries of a source in a store, while the first of them already move. */
#pragma once

#include "engine/transfer/item.h"

void listing_source(struct active_transfer *active);
/* As item_failed(), but a source that could not be read as an object is tried as a prefix. */
void listing_item_failed(struct item *item, const struct error *error);
