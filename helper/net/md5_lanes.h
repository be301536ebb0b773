/*
 * MD5 of several streams at once, one in each lane of the processor's vectors. Each step of MD5
 * needs the one before, so a single stream leaves most of a core unused.
 */
#pragma once

#include "net/checksum.h"

#define MD5_LANES 16

/* A processor that has one of these has those before it. */
enum md5_vectors {
    MD5_NO_VECTORS,
    MD5_AVX2,
    MD5_AVX512,
};

struct md5_stream;

struct md5_input {
    struct md5_stream *stream;
    const unsigned char *bytes;
    size_t length;
};

enum md5_vectors md5_best_vectors(void);
struct md5_stream *md5_stream_new(void);
/* Adds to each of up to MD5_LANES different streams, and uses the inputs up. */
void md5_streams_add(enum md5_vectors vectors, struct md5_input *inputs, size_t count);
/* Also frees the stream. */
struct checksum md5_stream_finish(struct md5_stream *stream);
