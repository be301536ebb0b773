/* Lands entries on a file system: written under a temporary name, synced, and then renamed. */
#pragma once

#include "engine/transfer/item.h"

/* Resolves the links in the flow's targets. */
struct atomic_writer *atomic_write_new(struct active_transfer *active);
/* The directory `name` should get this mode and these times, if we are the ones to make it. */
void atomic_write_expect_directory(struct atomic_writer *landing, const char *name,
                                   const struct stat *model);
/* The directory `name` goes in place of a link, so it replaces one that the target has. */
void atomic_write_expect_link_replaced(struct atomic_writer *landing, const char *name);

bool atomic_write_expects_directory(struct atomic_writer *landing, const char *name);
/* As mkdirs_doubt(). */
void atomic_write_doubt_directory(struct atomic_writer *landing, const char *path);

bool atomic_write_is_local(const struct atomic_writer *landing);

/* Makes the item's directory if need be, and has it synced in the end. */
int atomic_write_enter(const struct item *item, struct error *error);
/* Opens the file to write. `resume` finds what an earlier process wrote, or fails. */
int atomic_write_open(struct item *item, bool resume, struct error *error);
/* Closes `fd`, and ends the item, now or with a later batch. `times` is as for futimens(). */
void atomic_write_commit(struct item *item, int fd, const struct timespec *times);
/* Returns what the cache said, or -1. A hit ends the item. */
int atomic_write_take_cached(struct item *item, struct error *error);
/* Removes what has been written for the item, if anything. */
void atomic_write_discard(struct item *item);
/* In scratch: lands the item as a hard link, and ends it unless that fails. */
int atomic_write_link(struct item *item, const char *existing, struct error *error);
/* Lands a link or an empty directory, and ends the item. */
void atomic_write_make_special(struct item *item);

/* Makes everything durable. */
void atomic_write_finish(struct atomic_writer *landing);
void atomic_write_free(struct atomic_writer *landing);
bool atomic_write_is_temporary(const char *name);
