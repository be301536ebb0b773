/* Writes one entry to a file system: under a temporary name, synced, and then renamed. */
#pragma once

#include "engine/transfer/item.h"

/* What the file to write is going to be called, in LANE_AHEAD. */
char *atomic_write_name_ahead(struct item *item);
/* Makes the file to write. */
int atomic_write_open(struct item *item, struct error *error);
/* Opens what an earlier transfer wrote, or fails. That was at `begun`, if it is known. */
int atomic_write_resume(struct item *item, const char *begun, struct error *error);
/* Closes `fd`, and ends the item, now or with a later batch. `times` is as for futimens(). */
void atomic_write_commit(struct item *item, int fd, const struct timespec *times);
/* Returns what the cache said, or -1. A hit ends the item. */
int atomic_write_take_cached(struct item *item, struct error *error);
/* In scratch: makes the item a hard link, and ends it unless that fails. */
int atomic_write_link(struct item *item, const char *existing, struct error *error);
/* Makes a link or an empty directory, and ends the item. */
void atomic_write_make_special(struct item *item);

char *atomic_write_temporary_path(const char *directory, uint64_t number);
bool atomic_write_is_temporary(const char *name);
