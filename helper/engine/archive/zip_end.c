#include "engine/archive/zip_end.h"

#include "engine/archive/contents.h"

#include <string.h>

#define END_SIZE 22
#define END_INDEX_SIZE_AT 12
#define END_INDEX_OFFSET_AT 16
#define LOCATOR_MAGIC "PK\6\7"
#define LOCATOR_SIZE 20
#define LOCATOR_OFFSET_AT 8
#define END64_SIZE 56

static uint64_t little_endian(const char *bytes, size_t count)
{
    uint64_t number = 0;
    while (count-- > 0)
        number = number << 8 | (unsigned char)bytes[count];
    return number;
}

/* Where in the file the record at `at` should be, by its own account. */
static uint64_t stated_position(const struct buffer *tail, size_t at)
{
    const char *record = tail->data + at;
    if (at >= LOCATOR_SIZE && memcmp(record - LOCATOR_SIZE, LOCATOR_MAGIC, ZIP_MAGIC_SIZE) == 0)
        return little_endian(record - LOCATOR_SIZE + LOCATOR_OFFSET_AT, sizeof(uint64_t)) +
               END64_SIZE + LOCATOR_SIZE;
    return little_endian(record + END_INDEX_OFFSET_AT, sizeof(uint32_t)) +
           little_endian(record + END_INDEX_SIZE_AT, sizeof(uint32_t));
}

uint64_t zip_end_find(const struct buffer *tail, uint64_t offset, bool has_prefix)
{
    for (size_t end = tail->length; end >= END_SIZE; end--) {
        size_t at = end - END_SIZE;
        if (memcmp(tail->data + at, ZIP_END_MAGIC, ZIP_MAGIC_SIZE) == 0 &&
            (has_prefix || stated_position(tail, at) == offset + at))
            return offset + end;
    }
    return 0;
}
