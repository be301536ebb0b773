#include "engine/workers/shared_hasher.h"
#include "unit.h"

#include <pthread.h>
#include <sched.h>
#include <sys/param.h>

#define THREADS (2 * MD5_LANES + 3)
#define PIECE ((size_t)40000)

static unsigned char noise[1 << 18];

static void make_noise(void)
{
    for (size_t i = 0; i < sizeof(noise); i++)
        noise[i] = (unsigned char)(text_hash(&i, sizeof(i), 0) >> 32);
}

static bool is_md5_of(struct checksum actual, const unsigned char *bytes, size_t length)
{
    struct checksum expected = checksum_of(CHECKSUM_MD5, bytes, length);
    return actual.algorithm == CHECKSUM_MD5 && checksum_matches(&expected, &actual, 1);
}

/* Each lane has other bytes, at another alignment, and gets them in three calls. */
static void check_lanes(enum md5_vectors vectors, size_t count, size_t first, size_t stride)
{
    static const size_t LENGTHS[] = {0,   1,   55,  56,   63,   64,   65,  119, 127,
                                     128, 129, 192, 1000, 1024, 2049, 640, 513};
    struct md5_stream *streams[MD5_LANES];
    size_t added[MD5_LANES] = {0};
    for (size_t lane = 0; lane < count; lane++)
        streams[lane] = md5_stream_new();
    for (size_t call = 0; call < 3; call++) {
        struct md5_input inputs[MD5_LANES];
        for (size_t lane = 0; lane < count; lane++) {
            size_t length = LENGTHS[(first + lane * stride + call * 6) % COUNT_OF(LENGTHS)];
            inputs[lane] =
                (struct md5_input){streams[lane], noise + 1001 * lane + added[lane], length};
            added[lane] += length;
        }
        md5_streams_add(vectors, inputs, count);
    }
    for (size_t lane = 0; lane < count; lane++)
        assert_true(is_md5_of(md5_stream_finish(streams[lane]), noise + 1001 * lane, added[lane]));
}

TEST(every_lane_agrees_with_openssl_at_every_width_and_awkward_length)
{
    make_noise();
    for (enum md5_vectors vectors = MD5_NO_VECTORS; vectors <= md5_best_vectors(); vectors++)
        for (size_t count = 1; count <= MD5_LANES; count++)
            for (size_t first = 0; first < 17; first++) {
                check_lanes(vectors, count, first, 0);
                check_lanes(vectors, count, first, 1);
            }
}

/* Streams end at different times, and two in three sooner or later than they said. */
static void *hash_a_stream(void *start)
{
    const unsigned char *bytes = start;
    size_t number = (size_t)(bytes - noise);
    size_t length = (2 + number % 4) * PIECE + number;
    struct shared_hasher hasher;
    shared_hasher_start(&hasher, CHECKSUM_MD5, length - PIECE + number % 3 * PIECE);
    for (size_t at = 0; at < length; at += PIECE)
        shared_hasher_add(&hasher, bytes + at, MIN(PIECE, length - at));
    return is_md5_of(shared_hasher_finish(&hasher), bytes, length) ? start : NULL;
}

static void check_threads(void)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, hash_a_stream, noise + i), 0);
    for (size_t i = 0; i < THREADS; i++) {
        void *agreed = NULL;
        pthread_join(threads[i], &agreed);
        assert_non_null(agreed);
    }
}

TEST(threads_get_their_own_digests_beside_streams_that_never_go_on)
{
    make_noise();
    static struct shared_hasher stalled[16 * MD5_LANES];
    for (size_t i = 0; i < COUNT_OF(stalled); i++)
        shared_hasher_start(&stalled[i], CHECKSUM_MD5, sizeof(noise));
    check_threads();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
    check_threads();
    for (size_t i = 0; i < COUNT_OF(stalled); i++)
        assert_true(is_md5_of(shared_hasher_finish(&stalled[i]), noise, 0));
    check_threads();
}

RUN_TESTS(cmocka_unit_test(every_lane_agrees_with_openssl_at_every_width_and_awkward_length),
          cmocka_unit_test(threads_get_their_own_digests_beside_streams_that_never_go_on))
