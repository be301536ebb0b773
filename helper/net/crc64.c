#include "net/crc64.h"

#include "common/memory.h"

#include <endian.h>
#include <pthread.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#define STRIDE ((size_t)256)

static uint64_t table[8][256];
static uint64_t stride_factors[4]; /* the same pair, for each half of a wide vector */

static uint64_t times_x(uint64_t value, size_t power)
{
    while (power-- > 0)
        value = (value >> 1) ^ (value & 1 ? CRC64_POLYNOMIAL : 0);
    return value;
}

static void prepare(void)
{
    for (unsigned byte = 0; byte < 256; byte++)
        for (size_t i = 0; i < 8; i++)
            table[i][byte] = times_x(i ? table[i - 1][byte] : byte, 8);
    /* One less than the distance, since a reflected product is one place off. */
    stride_factors[0] = stride_factors[2] = times_x((uint64_t)1 << 63, 8 * STRIDE + 63);
    stride_factors[1] = stride_factors[3] = times_x((uint64_t)1 << 63, 8 * STRIDE - 1);
}

static uint64_t by_table(uint64_t crc, const unsigned char *bytes, size_t length)
{
    for (; length >= 8; bytes += 8, length -= 8) {
        uint64_t word;
        memcpy(&word, bytes, sizeof(word));
        word = le64toh(word) ^ crc;
        crc = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            crc ^= table[7 - i][(word >> (8 * i)) & 0xff];
    }
    for (; length > 0; bytes++, length--)
        crc = (crc >> 8) ^ table[0][(crc ^ *bytes) & 0xff];
    return crc;
}

#ifdef __x86_64__
/* Folds whole strides onto the last, which then has the same remainder as all of them. */
#define DEFINE_FOLDING(name, features, vector, multiply)                                           \
    __attribute__((target(features))) static uint64_t name(                                        \
        uint64_t crc, const unsigned char *bytes, size_t length)                                   \
    {                                                                                              \
        vector factors;                                                                            \
        vector lanes[STRIDE / sizeof(vector)];                                                     \
        memcpy(&factors, stride_factors, sizeof(factors));                                         \
        memcpy(lanes, bytes, STRIDE);                                                              \
        lanes[0][0] ^= (long long)crc;                                                             \
        for (size_t at = STRIDE; at < length; at += STRIDE) {                                      \
            _Pragma("GCC unroll 16") for (size_t i = 0; i < COUNT_OF(lanes); i++)                  \
            {                                                                                      \
                vector next;                                                                       \
                memcpy(&next, bytes + at + i * sizeof(next), sizeof(next));                        \
                lanes[i] =                                                                         \
                    next ^ multiply(lanes[i], factors, 0x00) ^ multiply(lanes[i], factors, 0x11);  \
            }                                                                                      \
        }                                                                                          \
        return by_table(0, (const unsigned char *)lanes, STRIDE);                                  \
    }

DEFINE_FOLDING(by_narrow_vectors, "pclmul", __m128i, _mm_clmulepi64_si128)
DEFINE_FOLDING(by_wide_vectors, "avx2,vpclmulqdq", __m256i, _mm256_clmulepi64_epi128)
#endif

enum crc64_vectors crc64_best_vectors(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq"))
        return CRC64_WIDE_VECTORS;
    if (__builtin_cpu_supports("pclmul"))
        return CRC64_NARROW_VECTORS;
#endif
    return CRC64_NO_VECTORS;
}

uint64_t crc64_nvme(enum crc64_vectors vectors, uint64_t crc, const unsigned char *bytes,
                    size_t length)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    size_t folded = 0;
    crc = ~crc;
    if (vectors != CRC64_NO_VECTORS && length >= 2 * STRIDE) {
#ifdef __x86_64__
        folded = length / STRIDE * STRIDE;
        crc = (vectors == CRC64_WIDE_VECTORS ? by_wide_vectors : by_narrow_vectors)(crc, bytes,
                                                                                    folded);
#endif
    }
    return ~by_table(crc, bytes + folded, length - folded);
}
