/* The stand-in's objects. Of an upload it keeps only sizes and CRCs, which the benchmark checks. */
#pragma once

#include "common/text.h"

struct piece {
    uint64_t size;
    uint32_t crc32;
};

struct stored {
    char *key;
    uint64_t size;
    const char *bytes; /* of one that was loaded from a file */
    char etag[48];
    char crc64[16];
    struct piece *pieces;
    size_t piece_count;
    uint64_t part_size; /* if it was loaded with only an MD5 */
};

/* Takes the object over. Objects are never freed, since a reply may be using one. */
void bucket_put(struct stored *object);
const struct stored *bucket_find(const char *key);
void bucket_list(const char *prefix, const char *after, bool by_directory, size_t most,
                 struct buffer *xml);

/*
 * For the benchmark: serve a directory's files, make up empty keys, and report and forget uploads.
 * With a `part_size`, the files have only the ETag of an upload in such parts, and no CRC.
 */
void bucket_load(const char *directory, const char *prefix, uint64_t part_size);
void bucket_fill(const char *prefix, uint64_t count);
void bucket_take(const char *prefix, struct buffer *lines);
