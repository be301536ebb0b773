/* The checksums that stores use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum checksum_algorithm {
    CHECKSUM_NONE,
    CHECKSUM_MD5,
    CHECKSUM_SHA1,
    CHECKSUM_SHA256,
    CHECKSUM_CRC32,
    CHECKSUM_CRC32C,
    CHECKSUM_CRC64NVME,
};

#define CHECKSUM_LARGEST 32

struct checksum {
    enum checksum_algorithm algorithm;
    unsigned parts; /* 0: of the bytes themselves; else of the checksums of this many parts */
    unsigned char bytes[CHECKSUM_LARGEST]; /* big-endian */
};

struct checksum_text {
    char text[2 * CHECKSUM_LARGEST + 1];
};

struct hasher {
    enum checksum_algorithm algorithm;
    struct evp_md_ctx_st *digest;
    uint64_t crc;
};

void hasher_start(struct hasher *hasher, enum checksum_algorithm algorithm);
void hasher_add(struct hasher *hasher, const void *bytes, size_t length);
/* Whether stretches can be hashed apart, and joined: true of the CRCs. */
bool checksum_can_be_joined(enum checksum_algorithm algorithm);
/* As if `hasher` had also been given the bytes that `next` was. */
void hasher_join(struct hasher *hasher, const struct hasher *next, uint64_t next_length);
/* Also releases the hasher; harmless on one that is zeroed or finished. */
struct checksum hasher_finish(struct hasher *hasher);

struct checksum checksum_of(enum checksum_algorithm algorithm, const void *bytes, size_t length);
/* Returns -1 with errno set. */
int checksum_of_file(enum checksum_algorithm algorithm, int fd, struct checksum *checksum);
/* Whether the checksums of an object's parts, or the one of its whole, give `expected`. */
bool checksum_matches(const struct checksum *expected, const struct checksum *pieces, size_t count);
size_t checksum_size(enum checksum_algorithm algorithm);
const char *checksum_name(enum checksum_algorithm algorithm);

struct checksum_text checksum_base64(const struct checksum *checksum);
/* These read `length` characters, and fail if that is not one checksum of the algorithm. */
bool checksum_from_base64(enum checksum_algorithm algorithm, const char *text, size_t length,
                          struct checksum *checksum);
bool checksum_from_hex(enum checksum_algorithm algorithm, const char *text, size_t length,
                       struct checksum *checksum);
