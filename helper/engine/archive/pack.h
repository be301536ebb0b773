/* Streams a tree out as one archive. The walk gathers its names, and one item then writes it. */
#pragma once

#include "engine/transfer/item.h"

struct packing *packing_new(void);
/* From any thread. `name` is below the source; "" for the source itself, if that is a file. */
void packing_add(struct active_transfer *active, const char *name);
/* Once the walk is over. */
void packing_submit(struct active_transfer *active);
/* Ends the item. */
void pack_item(struct item *item);
void packing_free(struct packing *packing);
