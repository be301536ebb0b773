#include "mount/fingerprints.h"

#include "common/io.h"
#include "net/checksum.h"

#include <string.h>

#define PIECE (64 * KIB)

struct fingerprint {
    struct fingerprint *next;
    uint32_t start;
    uint32_t length;
    uint32_t crc;
};

static uint32_t finish(struct hasher *hasher)
{
    uint32_t crc;
    memcpy(&crc, hasher_finish(hasher).bytes, sizeof(crc));
    return crc;
}

static void add(struct block *block, struct fingerprint print)
{
    print.next = block->fingerprints;
    *(block->fingerprints = memory_new(sizeof(print))) = print;
}

void fingerprints_add(struct block *block, uint32_t start, const char *bytes, uint32_t length)
{
    if (!node_comes_in_ranges(block->mount, block->node))
        return;
    struct hasher hasher;
    hasher_start(&hasher, CHECKSUM_CRC32C);
    hasher_add(&hasher, bytes, length);
    add(block, (struct fingerprint){NULL, start, length, finish(&hasher)});
}

static int take(struct fingerprint *print, int fd, struct error *error)
{
    char bytes[PIECE];
    struct hasher hasher;
    hasher_start(&hasher, CHECKSUM_CRC32C);
    int result = 0;
    for (uint64_t done = 0; result == 0 && done < print->length; done += PIECE) {
        size_t length = MIN(print->length - done, PIECE);
        if (io_read_at(fd, bytes, length, print->start + done) == (ssize_t)length)
            hasher_add(&hasher, bytes, length);
        else
            result = error_system(error, "cannot read the cache");
    }
    print->crc = finish(&hasher);
    return result;
}

int fingerprints_check(struct block *block, int fd, uint32_t length, struct error *error)
{
    if (!node_comes_in_ranges(block->mount, block->node))
        return 0;
    for (const struct fingerprint *old = block->fingerprints; old; old = old->next) {
        struct fingerprint now = *old;
        if (take(&now, fd, error) < 0)
            return -1;
        if (now.crc != old->crc)
            return error_set(error, "two reads gave different bytes");
        if (old->length == length && !old->next)
            return 0;
    }
    struct fingerprint all = {.length = length};
    if (take(&all, fd, error) < 0)
        return -1;
    fingerprints_clear(block);
    add(block, all);
    return 0;
}

void fingerprints_clear(struct block *block)
{
    for (struct fingerprint *print; (print = block->fingerprints); free(print))
        block->fingerprints = print->next;
}
