/* Unpacks a tar or zip as it streams in. */
#pragma once

#include "engine/transfer/item.h"

/* The entries land as items of `target`. `object` is NULL for an archive on a file system. */
int unpack_archive(struct item *item, const struct object *object, struct active_transfer *target,
                   struct error *error);
