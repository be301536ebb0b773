/* The sessions of large files that are written to a file system: each names a temporary file. */
#pragma once

#include "engine/transfer/item.h"

/* By which a rerun knows that a part in that file is as it was written. */
#define UNFINISHED_CHECKSUM CHECKSUM_CRC32C

/* A new session for the file at this path. */
char *unfinished_session(const char *temporary);
/* The same for the item's open temporary file, which may get another name. */
char *unfinished_begin(struct item *item);
/* NULL if the session names none. */
char *unfinished_file(const char *session);
/* As atomic_write_resume(). */
int unfinished_open(struct item *item, const char *session, struct error *error);
