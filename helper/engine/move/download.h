/* Fetches an object: a small one in one request, a large one as ranges of one version. */
#pragma once

#include "engine/transfer/item.h"

/* Ends the item, now or later. */
void download_item(struct item *item);
/* Asks the store about the item's object, and takes its size and version. */
int download_describe(struct item *item, struct object *object, struct error *error);
