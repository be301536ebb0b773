/* Lands entries on a file system: written under a temporary name, synced, and then renamed. */
#pragma once

#include "engine/transfer/item.h"

/* Resolves the links in the flow's targets. */
struct landing *landing_new(struct flow *flow);
/* The directory `name` should get this mode and these times, if we are the ones to make it. */
void landing_expect_directory(struct landing *landing, const char *name, const struct stat *model);
/* The directory `name` goes in place of a link, so it replaces one that the target has. */
void landing_expect_link_replaced(struct landing *landing, const char *name);

bool landing_expects_directory(struct landing *landing, const char *name);
/* As directories_doubt(). */
void landing_doubt_directory(struct landing *landing, const char *path);

bool landing_is_local(const struct landing *landing);

/* Makes the item's directory if need be, and has it synced in the end. */
int landing_enter(const struct item *item, struct error *error);
/* Opens the file to write. `resume` finds what an earlier process wrote, or fails. */
int landing_open(struct item *item, bool resume, struct error *error);
/* Closes `fd`, and ends the item, now or with a later batch. `times` is as for futimens(). */
void landing_commit(struct item *item, int fd, const struct timespec *times);
/* Returns what the cache said, or -1. A hit ends the item. */
int landing_take_cached(struct item *item, struct error *error);
/* Removes what has been written for the item, if anything. */
void landing_discard(struct item *item);
/* In scratch: lands the item as a hard link, and ends it unless that fails. */
int landing_link(struct item *item, const char *existing, struct error *error);
/* Lands a link or an empty directory, and ends the item. */
void landing_make_special(struct item *item);

/* Makes everything durable. */
void landing_finish(struct landing *landing);
void landing_free(struct landing *landing);
bool landing_is_temporary(const char *name);
