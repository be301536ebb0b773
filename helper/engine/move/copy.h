/* Copies a file between file systems. */
#pragma once

#include "engine/transfer/item.h"

/* The temporary file of a session of parts, or NULL if its name does not say. */
char *copy_file_of_session(const char *session);
/* Ends the item, now or later. */
void copy_item(struct item *item);
