#include "net/checksum.h"

#include "common/io.h"
#include "common/text.h"
#include "net/base64.h"
#include "net/crc64.h"

#include <isa-l/crc.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
    uint64_t polynomial; /* of a CRC, reflected */
} ALGORITHMS[] = {
    [CHECKSUM_NONE] = {"none", 0},
    [CHECKSUM_MD5] = {"MD5", 16},
    [CHECKSUM_SHA1] = {"SHA1", 20},
    [CHECKSUM_SHA256] = {"SHA256", 32},
    [CHECKSUM_CRC32] = {"CRC32", 4, 0xedb88320},
    [CHECKSUM_CRC32C] = {"CRC32C", 4, 0x82f63b78},
    [CHECKSUM_CRC64NVME] = {"CRC64NVME", 8, CRC64_POLYNOMIAL},
};

/* Looking a digest up takes a global lock, so it is done once. */
static EVP_MD *digests[CHECKSUM_SHA256 + 1];

static void fetch_digests(void)
{
    /* "-fips": here MD5 guards against accidents, which FIPS mode allows. */
    for (size_t i = CHECKSUM_MD5; i < COUNT_OF(digests); i++)
        digests[i] = memory_checked(EVP_MD_fetch(NULL, ALGORITHMS[i].name, "-fips"));
}

size_t checksum_size(enum checksum_algorithm algorithm)
{
    return ALGORITHMS[algorithm].size;
}

const char *checksum_name(enum checksum_algorithm algorithm)
{
    return ALGORITHMS[algorithm].name;
}

void hasher_start(struct hasher *hasher, enum checksum_algorithm algorithm)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *hasher = (struct hasher){.algorithm = algorithm};
    if (algorithm == CHECKSUM_NONE || algorithm >= COUNT_OF(digests))
        return;
    pthread_once(&once, fetch_digests);
    hasher->digest = memory_checked(EVP_MD_CTX_new());
    EVP_DigestInit_ex(hasher->digest, digests[algorithm], NULL);
}

void hasher_add(struct hasher *hasher, const void *bytes, size_t length)
{
    uint32_t crc32 = (uint32_t)hasher->crc;
    if (hasher->digest)
        EVP_DigestUpdate(hasher->digest, bytes, length);
    else if (hasher->algorithm == CHECKSUM_CRC32)
        hasher->crc = crc32_gzip_refl(crc32, bytes, length);
    else if (hasher->algorithm == CHECKSUM_CRC32C)
        hasher->crc = ~crc32_iscsi((unsigned char *)bytes, (int)length, ~crc32);
    else if (hasher->algorithm == CHECKSUM_CRC64NVME)
        hasher->crc = crc64_nvme(crc64_best_vectors(), hasher->crc, bytes, length);
}

bool checksum_can_be_joined(enum checksum_algorithm algorithm)
{
    return ALGORITHMS[algorithm].polynomial != 0;
}

static uint64_t multiply(uint64_t left, uint64_t right, uint64_t one, uint64_t polynomial)
{
    uint64_t product = 0;
    for (uint64_t term = one; term; term >>= 1) {
        product ^= left & term ? right : 0;
        right = (right >> 1) ^ (right & 1 ? polynomial : 0);
    }
    return product;
}

/* A CRC is linear: each byte that follows multiplies the first CRC's share by x^8. */
void hasher_join(struct hasher *hasher, const struct hasher *next, uint64_t next_length)
{
    uint64_t polynomial = ALGORITHMS[hasher->algorithm].polynomial;
    uint64_t one = checksum_size(hasher->algorithm) == sizeof(uint64_t) ? 1ULL << 63 : 1ULL << 31;
    for (uint64_t power = one >> 8; next_length > 0; next_length >>= 1) {
        if (next_length & 1)
            hasher->crc = multiply(hasher->crc, power, one, polynomial);
        power = multiply(power, power, one, polynomial);
    }
    hasher->crc ^= next->crc;
}

struct checksum hasher_finish(struct hasher *hasher)
{
    struct checksum checksum = {.algorithm = hasher->algorithm};
    size_t size = checksum_size(hasher->algorithm);
    if (hasher->digest)
        EVP_DigestFinal_ex(hasher->digest, checksum.bytes, NULL);
    else
        for (size_t i = 0; i < size && i < sizeof(hasher->crc); i++)
            checksum.bytes[size - 1 - i] = (unsigned char)(hasher->crc >> (8 * i));
    EVP_MD_CTX_free(hasher->digest);
    *hasher = (struct hasher){0};
    return checksum;
}

struct checksum checksum_of(enum checksum_algorithm algorithm, const void *bytes, size_t length)
{
    struct hasher hasher;
    hasher_start(&hasher, algorithm);
    hasher_add(&hasher, bytes, length);
    return hasher_finish(&hasher);
}

int checksum_of_file(enum checksum_algorithm algorithm, int fd, struct checksum *checksum)
{
    char block[1 << 17];
    struct hasher hasher;
    hasher_start(&hasher, algorithm);
    ssize_t count;
    for (uint64_t offset = 0; (count = io_read_at(fd, block, sizeof(block), offset)) > 0;
         offset += (uint64_t)count)
        hasher_add(&hasher, block, (size_t)count);
    *checksum = hasher_finish(&hasher);
    return (int)count;
}

bool checksum_matches(const struct checksum *expected, const struct checksum *pieces, size_t count)
{
    size_t size = checksum_size(expected->algorithm);
    struct checksum actual = pieces[0];
    if (expected->parts > 0) {
        struct hasher hasher;
        hasher_start(&hasher, expected->algorithm);
        for (size_t i = 0; i < count; i++)
            hasher_add(&hasher, pieces[i].bytes, size);
        actual = hasher_finish(&hasher);
    }
    return memcmp(expected->bytes, actual.bytes, size) == 0;
}

struct checksum_text checksum_base64(const struct checksum *checksum)
{
    struct checksum_text encoded;
    EVP_EncodeBlock((unsigned char *)encoded.text, checksum->bytes,
                    (int)checksum_size(checksum->algorithm));
    return encoded;
}

bool checksum_from_base64(enum checksum_algorithm algorithm, const char *text, size_t length,
                          struct checksum *checksum)
{
    AUTO_BUFFER struct buffer decoded = {0};
    if (!base64_decode(text, length, &decoded) || decoded.length != checksum_size(algorithm))
        return false;
    *checksum = (struct checksum){.algorithm = algorithm};
    memcpy(checksum->bytes, decoded.data, decoded.length);
    return true;
}

bool checksum_from_hex(enum checksum_algorithm algorithm, const char *text, size_t length,
                       struct checksum *checksum)
{
    struct checksum_text digits;
    if (length != 2 * checksum_size(algorithm) || strspn(text, DIGITS "abcdefABCDEF") < length)
        return false;
    text_fit(digits.text, length + 1, text);
    *checksum = (struct checksum){.algorithm = algorithm};
    return OPENSSL_hexstr2buf_ex(checksum->bytes, sizeof(checksum->bytes), NULL, digits.text, '\0');
}
