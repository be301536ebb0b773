/*
 * A hasher whose MD5 shares the processor's vector lanes with those of other threads. A thread
 * never waits for bytes to reach another, only for one that is running. So a stalled, retried or
 * cancelled stream holds up none.
 */
#pragma once

#include "net/md5_lanes.h"

struct shared_hasher {
    struct hasher alone; /* does the work if there is no `stream` */
    struct md5_stream *stream;
    uint64_t awaited; /* bytes that are still to come */
};

/* `length` is how many bytes are likely to come. With 0, the lanes are not used. */
void shared_hasher_start(struct shared_hasher *hasher, enum checksum_algorithm algorithm,
                         uint64_t length);
void shared_hasher_add(struct shared_hasher *hasher, const void *bytes, size_t length);
/* Also releases the hasher; harmless on one that is zeroed or finished. */
struct checksum shared_hasher_finish(struct shared_hasher *hasher);
