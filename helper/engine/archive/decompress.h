/* Decompresses a stream, if it is compressed, and checks the compressor's own checksum. */
#pragma once

#include "engine/archive/contents.h"
#include "engine/move/stream_reader.h"

/* Supplies the next bytes: their count, 0 at the end, or -1. */
typedef ssize_t decompress_source(void *context, const void **bytes);

struct decoder *decompress_new(enum contents contents, decompress_source *source, void *context);
/* As a source does. The checksum is known to hold only once this has returned 0. */
ssize_t decompress_read(struct decoder *decoder, const void **bytes);
/* What is wrong with the bytes, or NULL. */
const char *decompress_complaint(const struct decoder *decoder);
void decompress_free(struct decoder *decoder);
