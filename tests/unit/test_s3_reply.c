#include "stores/s3/s3_reply.h"
#include "unit.h"

#define MD5 "25f9e794323b453885f5181f1b624d0b"

static struct checksum vouched_by(const char *headers)
{
    struct http_response response = {0};
    buffer_add_format(&response.headers, "content-length 9 %s ", headers);
    for (size_t i = 0; i < response.headers.length; i++)
        if (response.headers.data[i] == ' ')
            response.headers.data[i] = '\0';
    struct object object = {.size = 9};
    s3_read_checksum(&response, false, &object);
    http_response_free(&response);
    return object.checksum;
}

TEST(only_a_checksum_of_known_meaning_is_used)
{
    static const struct {
        const char *headers;
        enum checksum_algorithm algorithm;
        unsigned parts;
    } CASES[] = {
        {"etag \"" MD5 "\"", CHECKSUM_MD5, 0},
        {"etag \"" MD5 "-3\"", CHECKSUM_MD5, 3},
        {"etag \"" MD5 "-N\"", CHECKSUM_NONE, 0},
        {"etag \"48ed760a742c2263777c00b27df3024c\"", CHECKSUM_NONE, 0},
        {"etag \"" MD5 "\" x-object-manifest bucket/segments/", CHECKSUM_NONE, 0},
        {"etag \"" MD5 "\" x-object-meta-static-large-object True", CHECKSUM_NONE, 0},
        {"etag \"" MD5 "\" x-amz-server-side-encryption aws:kms", CHECKSUM_NONE, 0},
        {"etag \"" MD5 "\" x-amz-checksum-crc32 y/Q5Jg==", CHECKSUM_CRC32, 0},
        {"etag \"" MD5 "-3\" x-amz-checksum-crc32 y/Q5Jg==-3", CHECKSUM_CRC32, 3},
        {"etag \"" MD5 "-3\" x-amz-checksum-crc32 y/Q5Jg==", CHECKSUM_MD5, 3},
        {"etag \"" MD5 "-3\" x-amz-checksum-crc32 y/Q5Jg== x-amz-checksum-type FULL_OBJECT",
         CHECKSUM_CRC32, 0},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct checksum checksum = vouched_by(CASES[i].headers);
        if (checksum.algorithm != CASES[i].algorithm || checksum.parts != CASES[i].parts)
            fail_msg("%s", CASES[i].headers);
    }
}

static int read_page(const char *body, struct page *page, struct error *error)
{
    AUTO_BUFFER struct buffer document = {0};
    buffer_add_format(&document, "<ListBucketResult>%s</ListBucketResult>", body);
    return s3_read_page(&document, page, error);
}

TEST(keys_are_decoded_only_if_the_server_says_that_it_encoded_them)
{
    struct page page = {0};
    struct error error;
    read_page("<Contents><Key>a+%2B</Key></Contents><EncodingType>url</EncodingType>", &page,
              &error);
    assert_string_equal(page.entries[0].key, "a +");
    read_page("<Contents><Key>a+%2B</Key></Contents>", &page, &error);
    assert_string_equal(page.entries[0].key, "a+%2B");
    assert_null(page.cursor);
    page_free(&page);
}

TEST(a_cut_listing_is_continued_or_refused_but_never_taken_for_whole)
{
    static const char WITHOUT_TOKEN[] =
        "<IsTruncated>true</IsTruncated><Contents><Key>a/b</Key></Contents>";
    struct page page = {0};
    struct error error;
    assert_int_equal(read_page(WITHOUT_TOKEN, &page, &error), 0);
    assert_string_equal(page.cursor, "marker=a%2Fb");
    assert_refused(read_page(WITHOUT_TOKEN, &page, &error), &error, "cut short");
    assert_refused(read_page("<Contents>", &page, &error), &error, "not whole XML");
    page_free(&page);
}

RUN_TESTS(cmocka_unit_test(only_a_checksum_of_known_meaning_is_used),
          cmocka_unit_test(keys_are_decoded_only_if_the_server_says_that_it_encoded_them),
          cmocka_unit_test(a_cut_listing_is_continued_or_refused_but_never_taken_for_whole))
