/* Copies a file between file systems. */
#pragma once

#include "engine/transfer/item.h"

/* Ends the item, now or later. */
void copy_item(struct item *item);
