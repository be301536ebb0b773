/* Finds the record that ends a zip. libarchive looks only in the last 16 KiB, and takes any. */
#pragma once

#include "common/text.h"

/* The record, the longest comment after it, and zip64's locator before it. */
#define ZIP_TAIL_SIZE (22 + 65535 + 20)

/*
 * `tail` is the end of the file, from `offset`. Returns where in the file the record ends, or 0.
 * Unless the zip `has_prefix`, its offsets must be right. That tells its own record from that of a
 * zip stored inside it, which would otherwise pass for the whole of a file that was cut short.
 */
uint64_t zip_end_find(const struct buffer *tail, uint64_t offset, bool has_prefix);
