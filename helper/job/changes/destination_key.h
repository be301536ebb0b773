/* The number by which the journal's tables know a path or key outside scratch. */
#pragma once

#include "engine/transfer/transfer.h"

/* For a path or key on the route's remote side. */
uint64_t destination_key(const struct route *route, const char *path);
/* The same for a path on a file system. */
uint64_t destination_key_of_file(const char *path);
