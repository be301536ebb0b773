/* Unpacks a tar or zip into scratch as it streams in. */
#pragma once

#include "engine/transfer/item.h"

/* Ends the item, or queues it again. */
void extract_item(struct item *item);
