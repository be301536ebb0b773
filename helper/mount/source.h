/* What a mount shows of its source: which names, and as what. None of this needs the lock. */
#pragma once

#include "mount/mount.h"

/* Fills in the entry called `entry->name` in the directory `parent`. Its mode is 0 if it is absent.
 */
int source_describe(const struct mount *mount, const char *parent, struct directory_entry *entry,
                    struct error *error);
/* Gives an object that was listed its permissions. */
void source_complete_object(struct directory_entry *entry);
/* Whether what a listing tells of the entry is too little. */
bool source_must_describe(const struct mount *mount, const struct directory_entry *entry);
/* Whether the rule's glob and filters choose the entry, and a file can have its name. */
bool source_shows(const struct mount *mount, const char *parent,
                  const struct directory_entry *entry);
