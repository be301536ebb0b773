/* The target for stores' replies. The input is a line of headers, "NAME|VALUE|...", and a body. */
#include "fuzz.h"
#include "net/pause.h"
#include "net/xml.h"
#include "stores/azure/blob_reply.h"
#include "stores/hub/hub_reply.h"
#include "stores/s3/s3_reply.h"
#include "stores/web/web_page.h"

/* A listing that is accepted has a name for each entry, and cannot go round in circles. */
static void check_listing(int (*read_page)(const struct buffer *, struct page *, struct error *),
                          const struct buffer *body)
{
    struct page page = {0};
    struct error error;
    if (read_page(body, &page, &error) == 0) {
        for (size_t i = 0; i < page.count; i++)
            REQUIRE(page.entries[i].key);
        REQUIRE(!page.cursor ||
                (!strpbrk(page.cursor, "&# \r\n") && read_page(body, &page, &error) < 0));
    }
    page_free(&page);
}

static int accept_reply(void *context, const struct http_response *response, struct error *error)
{
    (void)context, (void)response, (void)error;
    return 0;
}

static int keep(void *passed, const char *bytes, size_t length, struct error *error)
{
    (void)error;
    buffer_add(passed, bytes, length);
    return 0;
}

/* A body is passed on whole, or not at all. */
static void check_page(const struct http_response *response, const struct buffer *body)
{
    AUTO_BUFFER struct buffer passed = {0};
    struct page_check check = {"https://a.test/a",
                               FIRST_OF(http_header(response, "location"), "https://a.test/a"),
                               .next = &(struct http_sink){accept_reply, keep, &passed}};
    struct http_sink sink = page_check_sink(&check);
    struct error error;
    int result = sink.begin(sink.context, response, &error);
    if (result == 0 && body->length > 0)
        result = sink.write(sink.context, body->data, body->length, &error);
    REQUIRE((page_check_end(&check, result, &error) == 0 ? body->length : 0) == passed.length);
}

static void check_hub(const struct http_response *response)
{
    struct page page = {.stops_at_directories = true};
    struct object object;
    struct checksum digest;
    struct error error;
    if (hub_read_page(response, "", &page, &error) == 0) {
        for (size_t i = 0; i < page.count; i++)
            REQUIRE(!*page.entries[i].version || hub_read_digest(page.entries[i].version, &digest));
        REQUIRE(!page.cursor || hub_read_page(response, "", &page, &error) < 0);
    }
    page_free(&page);
    if (hub_read_file(response, &object))
        REQUIRE(hub_read_digest(object.version, &digest));
    REQUIRE(hub_explain(response, NULL, &error) < 0);
}

static void check_headers(const char *line, const struct buffer *body)
{
    AUTO_STRINGS struct strings words = {0};
    struct http_response response = {0};
    strings_split(&words, line, "|");
    for (size_t i = 0; i < words.count / 2 * 2; i++)
        buffer_add(&response.headers, words.items[i], strlen(words.items[i]) + 1);
    struct object object = {0};
    struct checksum checksum = {0};
    struct error error;
    if (store_read_object(&response, &(struct metadata_headers){"writer", "part-size", "mode"},
                          &object, &error) == 0)
        REQUIRE(text_equal(object.version, http_header(&response, "etag")));
    s3_read_checksum(&response, false, &object);
    REQUIRE(object.checksum.parts <= 10000);
    AUTO_FREE char *version = s3_read_other_version(&response);
    REQUIRE(!version || *version != '"');
    if (store_read_digest(&response, "digest", "sha-256=", CHECKSUM_SHA256, &checksum))
        REQUIRE(checksum.algorithm == CHECKSUM_SHA256);
    check_page(&response, body);
    response.status = 429;
    const struct pause *pause = pause_learn("https://a.test/a", &response);
    REQUIRE(!pause || text_equal(pause_host(pause), "a.test"));
    check_hub(&(struct http_response){200, response.headers, *body});
    http_response_free(&response);
}

/* What a server gives us, such as a part's ETag, goes back to it unchanged. */
static void check_echo(const struct buffer *body)
{
    AUTO_FREE char *code = xml_find(body, "Error/Code");
    if (!code || strchr(code, '\r'))
        return;
    AUTO_BUFFER struct buffer document = {0};
    buffer_add_text(&document, "<a>");
    xml_add_escaped(&document, code);
    buffer_add_text(&document, "</a>");
    AUTO_FREE char *again = xml_find(&document, "a");
    REQUIRE(text_equal(again, code));
}

void fuzz_reply(const struct buffer *input)
{
    AUTO_FREE char *headers = NULL;
    struct buffer body = fuzz_split_line(input, &headers);
    check_headers(headers, &body);
    check_listing(s3_read_page, &body);
    check_listing(blob_read_page, &body);
    check_echo(&body);
}
