/* Gives one file's bytes, in order, to the transfer's receiver. */
#pragma once

#include "engine/transfer/item.h"

/* The last of them are given only once all have been verified. Ends the item. */
void to_receiver_item(struct item *item);
