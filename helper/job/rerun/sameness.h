/* Whether a source, and the copy that an interrupted `sstage cp` made of it, are as they were. */
#pragma once

#include "engine/transfer/transfer.h"

/*
 * Changes whenever the entry's source does. 0 if it might not: an object has no version, or a file
 * was changed so shortly before `began`, or after, that another change could get the same time.
 */
uint64_t sameness_of_source(const struct route *route, const struct entry *entry, uint64_t began);
/* Changes whenever the entry's copy on a file system does. 0 if that is not what we just wrote. */
uint64_t sameness_of_new_copy(const struct entry *entry);
/* The same for whatever is there now; 0 if nothing is, or if the source is seen to differ. */
uint64_t sameness_of_old_copy(const struct route *route, const struct entry *entry);
/* On a worker: whether an object holds the entry's file, as far as its size and checksum tell. */
bool sameness_of_object(const struct entry *entry, const struct object *object);
