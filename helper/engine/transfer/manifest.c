#include "engine/transfer/manifest.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/*
 * A record is a byte for the kind, one for the flags, eight for the size, eight each for the
 * sample and the time of upload if it has them, and two strings.
 */
#define FIXED_PART 10

enum {
    IN_PARTS = 1,
    IN_ONE_STREAM = 2,
    IS_UNSHARED = 4,
    HAS_SAMPLE = 8,
    HAS_TIME = 16,
};

bool manifest_may_share(const struct manifest_entry *entry)
{
    return entry->kind == ENTRY_FILE && !entry->is_unshared;
}

void manifest_add(struct buffer *records, const struct manifest_entry *entry)
{
    uint64_t size = htole64(entry->size);
    const char *version = entry->version ? entry->version : "";
    int flags = entry->in_parts * IN_PARTS | entry->in_one_stream * IN_ONE_STREAM |
                entry->is_unshared * IS_UNSHARED | (entry->sample ? HAS_SAMPLE : 0) |
                (entry->uploaded ? HAS_TIME : 0);
    buffer_add(records, (char[]){(char)entry->kind, (char)flags}, 2);
    buffer_add(records, &size, sizeof(size));
    if (entry->sample)
        buffer_add(records, &(uint64_t){htole64(entry->sample)}, sizeof(entry->sample));
    if (entry->uploaded)
        buffer_add(records, &(uint64_t){htole64((uint64_t)entry->uploaded)}, sizeof(uint64_t));
    buffer_add(records, version, strlen(version) + 1);
    buffer_add(records, entry->name, strlen(entry->name) + 1);
}

bool manifest_next(struct manifest *manifest, struct manifest_entry *entry)
{
    if (manifest->length < FIXED_PART + 2)
        return false;
    char flags = manifest->records[1];
    uint64_t sample = 0;
    size_t sample_size = flags & HAS_SAMPLE ? sizeof(sample) : 0;
    uint64_t uploaded = 0;
    size_t time_size = flags & HAS_TIME ? sizeof(uploaded) : 0;
    if (manifest->length < FIXED_PART + sample_size + time_size + 2)
        return false;
    memcpy(&sample, manifest->records + FIXED_PART, sample_size);
    memcpy(&uploaded, manifest->records + FIXED_PART + sample_size, time_size);
    const char *end = manifest->records + manifest->length;
    const char *version = manifest->records + FIXED_PART + sample_size + time_size;
    const char *name = memchr(version, '\0', (size_t)(end - version));
    const char *last = name ? memchr(name + 1, '\0', (size_t)(end - name - 1)) : NULL;
    if (!last || (unsigned char)manifest->records[0] > ENTRY_DIRECTORY)
        return false;
    uint64_t size;
    memcpy(&size, manifest->records + 2, sizeof(size));
    *entry = (struct manifest_entry){(enum entry_kind)manifest->records[0],
                                     flags & IN_PARTS,
                                     le64toh(size),
                                     version,
                                     name + 1,
                                     flags & IN_ONE_STREAM,
                                     flags & IS_UNSHARED,
                                     le64toh(sample),
                                     (int64_t)le64toh(uploaded)};
    *manifest = (struct manifest){last + 1, (size_t)(end - last - 1)};
    return true;
}
