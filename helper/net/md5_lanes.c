/* Only OpenSSL's older interface shows a stream's state, which the lanes take and hand back. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "net/md5_lanes.h"

#include "common/memory.h"

#include <openssl/md5.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct md5_stream {
    MD5_CTX state;
};

static void add_alone(struct md5_input *input, size_t length)
{
    MD5_Update(&input->stream->state, input->bytes, length);
    input->bytes += length;
    input->length -= length;
}

#ifdef __x86_64__
/* Two vectors of 256 bits fill each other's waits, and wider ones slow some processors' clocks. */
#define WIDTH 8
#define MOST_VECTORS (MD5_LANES / WIDTH)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 64")
#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(left, right, ...) __builtin_shuffle(left, right, (vector){__VA_ARGS__})
#endif

typedef uint32_t vector __attribute__((vector_size(WIDTH * sizeof(uint32_t))));

struct lanes {
    vector state[MOST_VECTORS][4];
    const unsigned char *bytes[MD5_LANES];
    /* By pointer, since the compiler would spend three instructions on each known value. */
    const uint32_t *sines;
};

/* From RFC 1321. */
static const uint32_t SINES[64] = {
    0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
    0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
    0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
    0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
    0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
    0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
    0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
    0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391};
static const int ROTATIONS[4][4] = {
    {7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
static const size_t FIRST_WORD[4] = {0, 1, 5, 0};
static const size_t WORD_STRIDE[4] = {1, 5, 3, 7};

/* Reads WIDTH words of each lane, and transposes them so that a vector has one word of all. */
INLINE void load_words(vector *words, const unsigned char *const *bytes, size_t offset)
{
    vector pairs[WIDTH];
    vector fours[WIDTH];
    UNROLLED
    for (size_t i = 0; i < WIDTH; i += 2) {
        vector even;
        vector odd;
        memcpy(&even, bytes[i] + offset, sizeof(even));
        memcpy(&odd, bytes[i + 1] + offset, sizeof(odd));
        pairs[i] = SHUFFLE(even, odd, 0, 8, 1, 9, 4, 12, 5, 13);
        pairs[i + 1] = SHUFFLE(even, odd, 2, 10, 3, 11, 6, 14, 7, 15);
    }
    UNROLLED
    for (size_t i = 0; i < WIDTH; i += 2) {
        size_t from = i / 4 * 4 + i % 4 / 2;
        fours[i] = SHUFFLE(pairs[from], pairs[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
        fours[i + 1] = SHUFFLE(pairs[from], pairs[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
    }
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        words[i] = SHUFFLE(fours[i], fours[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        words[i + 4] = SHUFFLE(fours[i], fours[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}

INLINE void take_step(vector *state, const vector *words, size_t step, uint32_t sine)
{
    size_t round = step / 16;
    vector b = state[(1 - step) % 4];
    vector c = state[(2 - step) % 4];
    vector d = state[(3 - step) % 4];
    vector sum =
        state[-step % 4] + sine + words[(FIRST_WORD[round] + WORD_STRIDE[round] * step) % 16];
    if (round == 0)
        sum += d ^ (b & (c ^ d));
    else if (round == 1)
        sum = sum + (c & ~d) + (b & d);
    else if (round == 2)
        sum += b ^ (c ^ d);
    else
        sum += c ^ (b | ~d);
    int rotation = ROTATIONS[round][step % 4];
    state[-step % 4] = b + (sum << rotation | sum >> (32 - rotation));
}

INLINE void compress(struct lanes *lanes, size_t length, size_t vectors)
{
    for (size_t at = 0; at < length; at += MD5_CBLOCK) {
        vector words[MOST_VECTORS][16];
        vector state[MOST_VECTORS][4];
        UNROLLED
        for (size_t i = 0; i < vectors; i++) {
            load_words(words[i], lanes->bytes + i * WIDTH, at);
            load_words(words[i] + WIDTH, lanes->bytes + i * WIDTH, at + sizeof(vector));
        }
        UNROLLED
        for (size_t i = 0; i < 4 * vectors; i++)
            state[i / 4][i % 4] = lanes->state[i / 4][i % 4];
        UNROLLED
        for (size_t step = 0; step < COUNT_OF(SINES); step++) {
            UNROLLED
            for (size_t i = 0; i < vectors; i++)
                take_step(state[i], words[i], step, lanes->sines[step]);
        }
        UNROLLED
        for (size_t i = 0; i < 4 * vectors; i++)
            lanes->state[i / 4][i % 4] += state[i / 4][i % 4];
    }
}

INLINE void compress_lanes(struct lanes *lanes, size_t length, size_t count)
{
    if (count <= WIDTH)
        compress(lanes, length, 1);
    else
        compress(lanes, length, MOST_VECTORS);
}

__attribute__((target("avx2"))) static void by_avx2(struct lanes *lanes, size_t length,
                                                    size_t count)
{
    compress_lanes(lanes, length, count);
}

/* It has one instruction for a rotation, and one for any logic of three values. */
__attribute__((target("avx512vl"))) static void by_avx512(struct lanes *lanes, size_t length,
                                                          size_t count)
{
    compress_lanes(lanes, length, count);
}

/* Takes as many whole blocks as every input has. Spare lanes repeat inputs, to no effect. */
static void add_together(enum md5_vectors vectors, struct md5_input *const *inputs, size_t count)
{
    struct lanes lanes = {.sines = SINES};
    size_t length = SIZE_MAX;
    for (size_t i = 0; i < MD5_LANES; i++) {
        const struct md5_input *input = inputs[i < count ? i : 0];
        const MD5_CTX *own = &input->stream->state;
        const uint32_t state[] = {own->A, own->B, own->C, own->D};
        for (size_t word = 0; word < COUNT_OF(state); word++)
            lanes.state[i / WIDTH][word][i % WIDTH] = state[word];
        lanes.bytes[i] = input->bytes;
        length = MIN(length, input->length / MD5_CBLOCK * MD5_CBLOCK);
    }
    (vectors == MD5_AVX512 ? by_avx512 : by_avx2)(&lanes, length, count);
    for (size_t i = 0; i < count; i++) {
        MD5_CTX *own = &inputs[i]->stream->state;
        uint32_t *state[] = {&own->A, &own->B, &own->C, &own->D};
        for (size_t word = 0; word < COUNT_OF(state); word++)
            *state[word] = lanes.state[i / WIDTH][word][i % WIDTH];
        uint64_t bits = ((uint64_t)own->Nh << 32 | own->Nl) + 8 * (uint64_t)length;
        own->Nl = (uint32_t)bits;
        own->Nh = (uint32_t)(bits >> 32);
        inputs[i]->bytes += length;
        inputs[i]->length -= length;
    }
}

/* Goes on while two inputs have a whole block. OpenSSL is faster for one. */
static void add_in_lanes(enum md5_vectors vectors, struct md5_input *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_alone(&inputs[i], MIN(inputs[i].length, -inputs[i].stream->state.num % MD5_CBLOCK));
    for (;;) {
        struct md5_input *remaining[MD5_LANES];
        size_t found = 0;
        for (size_t i = 0; i < count; i++)
            if (inputs[i].length >= MD5_CBLOCK)
                remaining[found++] = &inputs[i];
        if (found < 2)
            return;
        add_together(vectors, remaining, found);
    }
}
#endif

enum md5_vectors md5_best_vectors(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return __builtin_cpu_supports("avx512vl") ? MD5_AVX512 : MD5_AVX2;
#endif
    return MD5_NO_VECTORS;
}

struct md5_stream *md5_stream_new(void)
{
    struct md5_stream *stream = memory_new(sizeof(*stream));
    MD5_Init(&stream->state);
    return stream;
}

void md5_streams_add(enum md5_vectors vectors, struct md5_input *inputs, size_t count)
{
    if (vectors != MD5_NO_VECTORS) {
#ifdef __x86_64__
        add_in_lanes(vectors, inputs, count);
#endif
    }
    for (size_t i = 0; i < count; i++)
        add_alone(&inputs[i], inputs[i].length);
}

struct checksum md5_stream_finish(struct md5_stream *stream)
{
    struct checksum checksum = {.algorithm = CHECKSUM_MD5};
    MD5_Final(checksum.bytes, &stream->state);
    free(stream);
    return checksum;
}
