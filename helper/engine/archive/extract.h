/* `extract`: an archive's way into scratch, directly or through the cache. */
#pragma once

#include "engine/transfer/item.h"

/* Ends the item, or queues it again. */
void extract_item(struct item *item);
