/* Writes a stream of unknown length to a file, or to an object in parts held in memory. */
#pragma once

#include "engine/transfer/item.h"

struct stream_writer;

/* `bound` is the most that will be written. */
struct stream_writer *stream_writer_open_file(struct item *item, uint64_t bound,
                                              struct error *error);
struct stream_writer *stream_writer_open_object(struct item *item, uint64_t bound,
                                                struct error *error);
int stream_writer_write(struct stream_writer *output, const char *bytes, size_t length,
                        struct error *error);
/* Ends the item: it lands unless `failure` is set. Frees the writer. */
void stream_writer_close(struct stream_writer *output, const struct error *failure);
