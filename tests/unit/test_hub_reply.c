#include "stores/hub/hub_reply.h"
#include "unit.h"

#define GIT_ID "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"

static int read_page(const char *link, const char *body, const char *prefix, struct page *page,
                     struct error *error)
{
    struct http_response response = {200};
    buffer_add(&response.headers, "link", sizeof("link"));
    buffer_add(&response.headers, link, strlen(link) + 1);
    buffer_add_text(&response.body, body);
    int result = hub_read_page(&response, prefix, page, error);
    http_response_free(&response);
    return result;
}

TEST(a_listing_has_directories_only_if_it_stops_at_them)
{
    static const char BODY[] =
        "[{\"type\":\"directory\",\"path\":\"d/ab\"},{\"type\":\"directory\",\"path\":\"d/b\"},"
        "{\"type\":\"file\",\"path\":\"d/a\",\"size\":5000000000,\"oid\":\"" GIT_ID "\"}]";
    for (size_t stops = 0; stops < 2; stops++) {
        struct page page = {.stops_at_directories = stops};
        struct error error;
        assert_int_equal(read_page("", BODY, "d/a", &page, &error), 0);
        assert_int_equal(page.count, 1);
        assert_int_equal(page.entries[0].size, 5000000000);
        assert_string_equal(page.entries[0].version, GIT_ID);
        assert_int_equal(page.directories.count, stops);
        assert_int_equal(strings_contain(&page.directories, "d/ab/"), stops);
        page_free(&page);
    }
}

TEST(a_listing_is_continued_or_refused_but_never_taken_for_whole)
{
    static const char LINKS[] =
        "<https://h/t?cursor=0>; rel=\"prev\", <https://h/t?cursor=2>; rel=\"next\"";
    struct page page = {0};
    struct error error;
    assert_int_equal(read_page(LINKS, "[]", "", &page, &error), 0);
    assert_string_equal(page.cursor, "cursor=2");
    assert_refused(read_page(LINKS, "[]", "", &page, &error), &error, "leads no further");
    assert_refused(read_page("", "[{", "", &page, &error), &error, "not a listing");
    assert_refused(read_page("", "[{\"type\":\"file\",\"path\":\"a\"}]", "", &page, &error), &error,
                   "neither a file nor a directory");
    page_free(&page);
}

RUN_TESTS(cmocka_unit_test(a_listing_has_directories_only_if_it_stops_at_them),
          cmocka_unit_test(a_listing_is_continued_or_refused_but_never_taken_for_whole))
