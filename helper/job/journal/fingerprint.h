/* Tells whether a file in scratch is still what was fetched or delivered, without reading it. */
#pragma once

#include "job/journal/journal.h"

#include <sys/stat.h>

/* Changes whenever the file does. Never 0 or 1. */
uint64_t fingerprint_of(const struct stat *status);
/* Whether the place with this key is known to hold the file as it is now. */
bool fingerprint_is_at(struct journal *journal, uint64_t key, const struct stat *status);
