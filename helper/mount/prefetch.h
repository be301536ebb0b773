/*
 * Reads ahead across files and directories. Files that are read in order get the next ones
 * fetched. A tree of which a fair share has been read in no order is swept: all of it is fetched,
 * as far as it fits. So is the whole of a rule with mount=all.
 */
#pragma once

#include "mount/mount.h"

void prefetch_start(struct mount *mount);
/* The job is reading the start of a file. */
void prefetch_note_file(struct mount *mount, struct node *file);
/* The job has needed a directory's names for the first time. */
void prefetch_note_directory(struct mount *mount, struct node *directory);
/* Goes on, now that a task for this node has ended. */
void prefetch_advance(struct mount *mount, struct node *node);
