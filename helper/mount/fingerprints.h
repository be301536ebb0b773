/*
 * Bytes of a large object can be fetched more than once, and its checksum covers only one of those
 * reads. So a block keeps a CRC of what has come of it, and each later read must give the same.
 */
#pragma once

#include "mount/blocks.h"

/* For bytes that were read without their block, which must not be arriving. */
void fingerprints_add(struct block *block, uint32_t start, const char *bytes, uint32_t length);
/*
 * Needs no lock, and takes a block that is arriving, of which `fd` has the first `length` bytes.
 * Compares them with all earlier reads, and from then on stands for those.
 */
int fingerprints_check(struct block *block, int fd, uint32_t length, struct error *error);
void fingerprints_clear(struct block *block);
