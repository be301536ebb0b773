/* Chooses the permissions of a file that is written. */
#pragma once

#include "engine/transfer/item.h"

/* What to create the item's file with. */
mode_t modes_at_first(const struct item *item);
/*
 * Gives the finished file its permissions. `status` describes it. Returns 1 if that has changed, 0
 * if not, and -1 with errno set.
 */
int modes_settle(const struct item *item, int fd, const struct stat *status);
