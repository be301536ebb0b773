/* Checks a large object against its checksum, as its blocks arrive in order. */
#pragma once

#include "mount/blocks.h"

/* Call before blocks are fetched. */
void whole_check_note_fetch(struct mount *mount, struct node *file);
/* Hashes what has arrived, if the file seems to be fetched from its start. */
void whole_check_advance(struct mount *mount, struct node *file);
/*
 * For the last bytes of a file that has been read whole. Returns 1 if they may be given, and 0 if
 * the request should wait while the check fetches what it lacks.
 */
int whole_check_require(struct mount *mount, struct node *file, struct error *error);
