/* Writes a stream of unknown length as an item's target: a file, or an object in parts held in
 * memory. */
#pragma once

#include "engine/transfer/item.h"

struct stream_writer;

/* `bound` is the most that will be written. */
struct stream_writer *stream_writer_open_file(struct item *item, uint64_t bound,
                                              struct error *error);
struct stream_writer *stream_writer_open_object(struct item *item, uint64_t bound,
                                                struct error *error);
int stream_writer_write(struct stream_writer *stream_writer, const char *bytes, size_t length,
                        struct error *error);
/* Ends the item: it lands unless `failure` is set. Frees the outlet. */
void stream_writer_close(struct stream_writer *stream_writer, const struct error *failure);
