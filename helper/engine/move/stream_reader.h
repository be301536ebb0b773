/* Reads an item's source as blocks fetched ahead. Reading may jump; all is verified in the end. */
#pragma once

#include "engine/transfer/item.h"

struct stream;

/* `object` describes a source in a store, and is NULL for a file. */
struct stream *stream_reader_open(struct item *item, const struct object *object,
                                  struct error *error);
bool stream_reader_can_jump(const struct stream *stream);
/* The bytes from `offset` to the end of its block, valid until the next call. 0 at the end. */
ssize_t stream_reader_read(struct stream *stream, uint64_t offset, const char **bytes,
                           struct error *error);
/* Reads whatever was passed over, and verifies the whole. */
int stream_reader_conclude(struct stream *stream, struct error *error);
void stream_reader_free(struct stream *stream);
