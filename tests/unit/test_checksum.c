#include "net/checksum.h"
#include "net/crc64.h"
#include "unit.h"

#include <sys/param.h>

TEST(each_checksum_gives_its_published_check_value)
{
    static const struct {
        enum checksum_algorithm algorithm;
        const char *base64;
    } CASES[] = {{CHECKSUM_CRC32, "y/Q5Jg=="},
                 {CHECKSUM_CRC32C, "4waSgw=="},
                 {CHECKSUM_CRC64NVME, "rosUhgp5mIg="},
                 {CHECKSUM_MD5, "JfnnlDI7RTiF9RgfG2JNCw=="}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        for (size_t cut = 0; cut <= 9; cut++) {
            struct hasher hasher;
            hasher_start(&hasher, CASES[i].algorithm);
            hasher_add(&hasher, "123456789", cut);
            hasher_add(&hasher, &"123456789"[cut], 9 - cut);
            struct checksum checksum = hasher_finish(&hasher);
            assert_string_equal(checksum_base64(&checksum).text, CASES[i].base64);
        }
}

TEST(a_long_crc64_equals_one_made_of_short_pieces)
{
    unsigned char bytes[5000];
    for (size_t i = 0; i < sizeof(bytes); i++)
        bytes[i] = (unsigned char)text_hash(&i, sizeof(i), 0);
    uint64_t piecewise = 0;
    for (size_t length = 1; length <= sizeof(bytes); length++) {
        piecewise = crc64_nvme(CRC64_NO_VECTORS, piecewise, bytes + length - 1, 1);
        for (enum crc64_vectors vectors = 0; vectors <= crc64_best_vectors(); vectors++) {
            uint64_t first = crc64_nvme(vectors, 0, bytes, 1);
            assert_int_equal(crc64_nvme(vectors, first, bytes + 1, length - 1), piecewise);
        }
    }
}

TEST(the_crcs_of_random_stretches_join_to_that_of_the_whole)
{
    static const enum checksum_algorithm CRCS[] = {CHECKSUM_CRC32, CHECKSUM_CRC32C,
                                                   CHECKSUM_CRC64NVME};
    static unsigned char bytes[1 << 17];
    for (size_t i = 0; i < sizeof(bytes); i++)
        bytes[i] = (unsigned char)text_hash(&i, sizeof(i), 0);
    for (uint64_t seed = 0; seed < 60; seed++) {
        enum checksum_algorithm algorithm = CRCS[seed % COUNT_OF(CRCS)];
        struct hasher joined;
        uint64_t chance = seed;
        hasher_start(&joined, algorithm);
        for (size_t at = 0, length; at < sizeof(bytes); at += length) {
            /* Of every order of size, and some empty. */
            chance = text_hash(&chance, sizeof(chance), 0);
            length = MIN((chance >> 32) % ((size_t)1 << chance % 18), sizeof(bytes) - at);
            struct hasher stretch;
            hasher_start(&stretch, algorithm);
            hasher_add(&stretch, bytes + at, length);
            hasher_join(&joined, &stretch, length);
        }
        struct checksum whole = checksum_of(algorithm, bytes, sizeof(bytes));
        assert_memory_equal(hasher_finish(&joined).bytes, whole.bytes, checksum_size(algorithm));
    }
}

RUN_TESTS(cmocka_unit_test(each_checksum_gives_its_published_check_value),
          cmocka_unit_test(a_long_crc64_equals_one_made_of_short_pieces),
          cmocka_unit_test(the_crcs_of_random_stretches_join_to_that_of_the_whole))
