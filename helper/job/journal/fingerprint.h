/* Tells whether a file in scratch is still what was fetched or delivered, without reading it. */
#pragma once

#include "engine/transfer/transfer.h"
#include "job/journal/journal.h"

#include <sys/stat.h>

/* Names a path or key on the route's remote side in the journal's tables. */
uint64_t destination_key(const struct route *route, const char *path);
/* The same for a path on a file system. */
uint64_t destination_key_of_file(const char *path);
/* Changes whenever the file does. Never 0 or 1. */
uint64_t fingerprint_of(const struct stat *status);
/* Whether the place with this key is known to hold the file as it is now. */
bool fingerprint_is_at(struct journal *journal, uint64_t key, const struct stat *status);
/* The modification time that the entry gets when it is delivered to a file system. */
uint64_t entry_date_of_copy(const struct entry *entry);

/*
 * File times advance in ticks. This waits for the next, and returns a time such that any later
 * change to a file is dated after it.
 */
uint64_t clock_next_tick(void);
uint64_t nanoseconds_of_time(struct timespec time);
uint64_t clock_nanoseconds(void);
