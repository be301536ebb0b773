/* Reads one version of an object in one reply, and checks it against its checksum. */
#pragma once

#include "engine/transfer/item.h"

/* Each try writes from the start again, so no byte may be used before this has succeeded. */
int whole_object_read(struct item *item, struct block_buffer *buffer, struct error *error);
