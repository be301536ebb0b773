#include "engine/archive/contents.h"

#include "common/text.h"

#include <stdlib.h>
#include <string.h>

#define TAR_HEADER_SIZE 512
#define TAR_CHECKSUM_OFFSET 148
#define TAR_CHECKSUM_SIZE 8
#define TAR_MAGIC_OFFSET 257
#define MAGIC(bytes) bytes, sizeof(bytes) - 1

static const struct signature {
    const char *bytes;
    size_t length;
    enum contents contents;
    const char *description;
} SIGNATURES[] = {
    {MAGIC(ZIP_ENTRY_MAGIC), CONTENTS_ZIP},
    {MAGIC(ZIP_END_MAGIC), CONTENTS_EMPTY_ZIP},
    {MAGIC(GZIP_MAGIC), CONTENTS_GZIP},
    {MAGIC("\x28\xb5\x2f\xfd"), CONTENTS_COMPRESSED}, /* zstd */
    {MAGIC("\x50\x2a\x4d\x18"), CONTENTS_COMPRESSED}, /* pzstd */
    {MAGIC("\xfd\x37zXZ"), CONTENTS_COMPRESSED},
    {MAGIC("BZh"), CONTENTS_COMPRESSED},
    {MAGIC("LZIP"), CONTENTS_COMPRESSED},
    {MAGIC("\x5d\0\0"), CONTENTS_COMPRESSED},         /* lzma */
    {MAGIC("\x04\x22\x4d\x18"), CONTENTS_COMPRESSED}, /* lz4 */
    {MAGIC("\x1f\x9d"), CONTENTS_COMPRESSED},         /* compress */
    {MAGIC("7z\xbc\xaf\x27\x1c"), CONTENTS_OTHER, "a 7z archive"},
    {MAGIC("Rar!\x1a\x07"), CONTENTS_OTHER, "a RAR archive"},
    {MAGIC("\x89LZO"), CONTENTS_OTHER, "compressed with lzop"},
    {MAGIC("<!DOCTYPE html"), CONTENTS_OTHER, "a web page"},
    {MAGIC("<!doctype html"), CONTENTS_OTHER, "a web page"},
    {MAGIC("<html"), CONTENTS_OTHER, "a web page"},
    {MAGIC("version https://git-lfs"), CONTENTS_OTHER, "a Git LFS pointer"},
};

static const struct signature *find_signature(const char *start, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(SIGNATURES); i++)
        if (length >= SIGNATURES[i].length &&
            memcmp(start, SIGNATURES[i].bytes, SIGNATURES[i].length) == 0)
            return &SIGNATURES[i];
    return NULL;
}

/* The oldest tars have no magic number, and some sum their bytes as signed. */
static bool is_tar_header(const char *header)
{
    char field[TAR_CHECKSUM_SIZE + 1] = {0};
    memcpy(field, header + TAR_CHECKSUM_OFFSET, TAR_CHECKSUM_SIZE);
    long sum = 0;
    long high_bytes = 0;
    for (size_t i = 0; i < TAR_HEADER_SIZE; i++) {
        bool is_field = i >= TAR_CHECKSUM_OFFSET && i < TAR_CHECKSUM_OFFSET + TAR_CHECKSUM_SIZE;
        unsigned char byte = is_field ? ' ' : (unsigned char)header[i];
        sum += byte;
        high_bytes += byte > 127;
    }
    long stated = strtol(field, NULL, 8);
    return stated > 0 && (stated == sum || stated == sum - 256 * high_bytes);
}

enum contents contents_recognise(const char *start, size_t length)
{
    static const char EMPTY_TAR[TAR_HEADER_SIZE];
    /* A tar starts with a file's name, which can look like any signature. */
    if (length >= TAR_HEADER_SIZE &&
        (is_tar_header(start) || memcmp(start, EMPTY_TAR, TAR_HEADER_SIZE) == 0))
        return CONTENTS_TAR;
    const struct signature *signature = find_signature(start, length);
    if (signature)
        return signature->contents;
    /* A tar with a damaged first header must not pass for a zip that it holds. */
    if (length >= TAR_HEADER_SIZE && memcmp(start + TAR_MAGIC_OFFSET, MAGIC("ustar")) == 0)
        return CONTENTS_TAR;
    /* A zip may follow other bytes, such as a program that unpacks it. */
    return length > 0 && memmem(start, length, ZIP_ENTRY_MAGIC, ZIP_MAGIC_SIZE) ? CONTENTS_ZIP
                                                                                : CONTENTS_OTHER;
}

const char *contents_describe_other(const char *start, size_t length)
{
    const struct signature *signature = find_signature(start, length);
    return signature ? signature->description : NULL;
}
