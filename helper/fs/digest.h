/* Tells by its content whether a file in scratch has changed, where its status cannot. */
#pragma once

#include "common/error.h"
#include "net/checksum.h"

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Fast, and only meant to show accidental changes. */
#define DIGEST_ALGORITHM CHECKSUM_CRC64NVME
#define DIGEST_WHOLE UINT64_MAX

struct digests {
    uint64_t first;
    uint64_t second;
    uint64_t both;
};

/* Digests are odd, so 0 can stand for none. */
uint64_t digest_finish(struct hasher *hasher);
/* Of a file's first `length` bytes, or of a link's text. 0 with errno set if it cannot be read. */
uint64_t digest_of(const char *path, bool is_link, uint64_t length);
/* Of both ends of its first `length` bytes, which a rewrite is likely to change. 0 on failure. */
uint64_t digest_of_ends(const char *path, uint64_t length);
/* Of a file's bytes between these offsets, in one pass. All are 0 if it cannot be read. */
struct digests digest_parts(const char *path, uint64_t from, uint64_t middle, uint64_t to);

/* Whether files here get a new change time when they are written through a new mapping. */
bool digest_times_are_reliable(const char *directory);
/* Whether the file is in memory, where such a write is known to leave no trace. */
bool digest_times_miss_writes(const char *path);
/* Whether any later change gets another time. `settled` is from clock_next_tick(). */
bool digest_time_is_settled(struct timespec changed, uint64_t settled);
