/* The checksum of a stretch of an open file. */
#pragma once

#include "engine/transfer/active.h"

/*
 * -1 with errno set, to ECANCELED if the transfer is. The last bytes that were read are left in
 * `block`, unless that is NULL.
 */
int range_checksum(const struct active_transfer *active, enum checksum_algorithm algorithm,
                   const struct payload *range, char *block, struct checksum *checksum);
