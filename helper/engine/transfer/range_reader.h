/* Reads byte ranges of a file, or of one version of an object, with retries. Needs no transfer. */
#pragma once

#include "engine/transfer/retry.h"

/* Reading leaves it unchanged, so many threads may share one. */
struct range_reader {
    struct engine *engine;
    const char *path;             /* or key */
    int fd;                       /* of the open file; -1 for an object */
    const atomic_bool *cancelled; /* NULL: never */
    /* The rest is for an object. */
    struct store *store;
    const struct location *location;
    const char *version; /* any other gives ERROR_CHANGED */
    struct pool *pool;   /* whose throttle applies; may be NULL */
};

/* Gathers the small pieces that TLS delivers into blocks of a useful size. */
struct block_buffer {
    char *bytes;
    size_t capacity;
    /* Takes each block. If NULL, the bytes stay where they are, and all must fit. */
    int (*write)(void *context, uint64_t offset, const char *bytes, size_t length,
                 struct error *error);
    void *context;
    uint64_t offset; /* in the source, of `bytes` */
    size_t filled;
};

int block_buffer_add(struct block_buffer *buffer, const char *bytes, size_t length,
                     struct error *error);
int block_buffer_flush(struct block_buffer *buffer, struct error *error);
/* The offset in the source of the next byte to add. */
uint64_t block_buffer_end(const struct block_buffer *buffer);

/* Fills `bytes`. A file that ends too soon gives ERROR_CHANGED. */
int range_reader_read(const struct range_reader *reader, uint64_t offset, size_t length,
                      char *bytes, struct error *error);
/* Objects only. Reads from the buffer's offset up to `end`. No byte is written twice. */
int range_reader_stream(const struct range_reader *reader, struct block_buffer *buffer,
                        uint64_t end, struct error *error);
/* One try at that, for RETRYING(). It goes on after the bytes that the buffer has taken. */
int range_reader_try(const struct range_reader *reader, struct block_buffer *buffer, uint64_t end,
                     struct retry *retry);
