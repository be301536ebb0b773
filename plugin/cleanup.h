/* Cleans up the directory of a job that is over, in a process of its own. */
#pragma once

#include "record.h"

/*
 * Has the user tidy the directory, and waits for that until `deadline` at most. That process goes
 * on to send the final audit token and to trim the cache. It shares the record's lock.
 */
void cleanup_start(struct record *record, const struct settings *settings, double deadline);
