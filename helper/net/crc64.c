#include "net/crc64.h"

#include <endian.h>
#include <pthread.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#define LANES 8
#define STRIDE (LANES * sizeof(uint64_t[2]))

static uint64_t table[8][256];
static uint64_t stride_factors[2];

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
    stride_factors[0] = times_x((uint64_t)1 << 63, 8 * STRIDE + 63);
    stride_factors[1] = times_x((uint64_t)1 << 63, 8 * STRIDE - 1);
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
__attribute__((target("pclmul"))) static uint64_t
by_folding(uint64_t crc, const unsigned char *bytes, size_t length)
{
    __m128i factors;
    __m128i lanes[LANES];
    memcpy(&factors, stride_factors, sizeof(factors));
    memcpy(lanes, bytes, STRIDE);
    lanes[0] ^= _mm_cvtsi64_si128((long long)crc);
    for (size_t at = STRIDE; at < length; at += STRIDE)
#pragma GCC unroll 8
        for (size_t i = 0; i < LANES; i++) {
            __m128i next;
            memcpy(&next, bytes + at + i * sizeof(next), sizeof(next));
            lanes[i] = next ^ _mm_clmulepi64_si128(lanes[i], factors, 0x00) ^
                       _mm_clmulepi64_si128(lanes[i], factors, 0x11);
        }
    return by_table(0, (const unsigned char *)lanes, STRIDE);
}
#endif

uint64_t crc64_nvme(uint64_t crc, const unsigned char *bytes, size_t length)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    size_t folded = 0;
    crc = ~crc;
#ifdef __x86_64__
    if (length >= 2 * STRIDE && __builtin_cpu_supports("pclmul"))
        crc = by_folding(crc, bytes, folded = length / STRIDE * STRIDE);
#endif
    return ~by_table(crc, bytes + folded, length - folded);
}
