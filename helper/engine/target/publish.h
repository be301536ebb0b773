/* Gives a finished temporary file its name, unless no-clobber or another job's file forbids it. */
#pragma once

#include "engine/transfer/item.h"

/* Ends the item. `result` says how writing and syncing went; on -1, errno holds the cause. */
void publish_item(struct item *item, int result);
