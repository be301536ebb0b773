/* Finds the entries of a source in a store, while the first of them already move. */
#pragma once

#include "engine/transfer/item.h"

void listing_source(struct active_transfer *active);
/* Lists the source as a prefix. `as_object` is why it could not be read as an object, or NULL. */
void listing_prefix(struct active_transfer *active, const struct error *as_object);
/* As item_failed(), but a source that could not be read as an object is tried as a prefix. */
void listing_item_failed(struct item *item, const struct error *error);
