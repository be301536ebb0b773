/* Tells by its content whether a file in scratch has changed, where its status cannot. */
#pragma once

#include "common/error.h"
#include "net/checksum.h"

#include <stdbool.h>
#include <stdint.h>

/* Fast, and only meant to show accidental changes. */
#define DIGEST_ALGORITHM CHECKSUM_CRC64NVME
#define DIGEST_WHOLE UINT64_MAX

/* Digests are odd, so 0 can stand for none. */
uint64_t digest_finish(struct hasher *hasher);
/* Of a file's first `length` bytes, or of a link's text. 0 with errno set if it cannot be read. */
uint64_t digest_of(const char *path, bool is_link, uint64_t length);

/* Whether files here get a new change time when they are written through a new mapping. */
bool digest_times_are_reliable(const char *directory);
/* Whether a process has the file open or mapped for writing, or we cannot tell. */
bool digest_may_have_writer(const char *path);
