/* Finds the entries of a source on a file system, many directories at once. */
#pragma once

#include "engine/transfer/item.h"

void walk_source(struct active_transfer *active);
/* The file or directory `name` was listed, and is gone. */
void walk_miss(struct active_transfer *active, const char *name);
/* Once all has been read. Fails if what is gone was more than temporary files. */
int walk_check_whole(struct active_transfer *active, struct error *error);
/* Fills in what the entry is now. Says so and skips it if it cannot be moved. */
enum admission walk_inspect(struct item *item, struct error *error);
