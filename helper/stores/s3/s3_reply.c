#include "stores/s3/s3_reply.h"

#include "net/xml.h"
#include "plan/url.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define GOOGLE_HASH "x-goog-hash"
/* How Ceph marks the dynamic and the static large objects of Swift's API. */
#define DYNAMIC_SEGMENTS "x-object-manifest"
#define STATIC_SEGMENTS "x-object-meta-static-large-object"
/* Starts the ETag that VAST makes up for a file that was last written over NFS or SMB. */
#define VAST_FILE_MARK "48ed760a74"

/* The headers that bear on an object's checksum. Amazon's own come first, from the cheapest. */
enum clue {
    CLUE_CRC32C,
    CLUE_CRC32,
    CLUE_CRC64NVME,
    CLUE_SHA256,
    CLUE_SHA1,
    CLUE_TYPE,
    CLUE_ETAG,
    CLUE_ENCRYPTION,
    CLUE_CUSTOMER_KEY,
    CLUE_CLASS,
    CLUE_GOOGLE_HASH,
    CLUE_DYNAMIC_SEGMENTS,
    CLUE_STATIC_SEGMENTS,
    CLUE_OWN_DIGEST,
    CLUE_COUNT,
};

#define HEADER(name) name, sizeof(name) - 1

static const struct {
    const char *header;
    size_t length;
    enum checksum_algorithm algorithm;
} CLUES[CLUE_COUNT] = {
    [CLUE_CRC32C] = {HEADER("x-amz-checksum-crc32c"), CHECKSUM_CRC32C},
    [CLUE_CRC32] = {HEADER("x-amz-checksum-crc32"), CHECKSUM_CRC32},
    [CLUE_CRC64NVME] = {HEADER("x-amz-checksum-crc64nvme"), CHECKSUM_CRC64NVME},
    [CLUE_SHA256] = {HEADER("x-amz-checksum-sha256"), CHECKSUM_SHA256},
    [CLUE_SHA1] = {HEADER("x-amz-checksum-sha1"), CHECKSUM_SHA1},
    [CLUE_TYPE] = {HEADER("x-amz-checksum-type")},
    [CLUE_ETAG] = {HEADER("etag")},
    [CLUE_ENCRYPTION] = {HEADER("x-amz-server-side-encryption")},
    [CLUE_CUSTOMER_KEY] = {HEADER("x-amz-server-side-encryption-customer-algorithm")},
    [CLUE_CLASS] = {HEADER("x-amz-storage-class")},
    [CLUE_GOOGLE_HASH] = {HEADER(GOOGLE_HASH)},
    [CLUE_DYNAMIC_SEGMENTS] = {HEADER(DYNAMIC_SEGMENTS)},
    [CLUE_STATIC_SEGMENTS] = {HEADER(STATIC_SEGMENTS)},
    [CLUE_OWN_DIGEST] = {HEADER(S3_DIGEST_HEADER)},
};

struct clues {
    const struct http_response *response;
    const char *values[CLUE_COUNT];
};

/* In one pass: most are absent, and a search for each would be a large part of a small GET. */
static struct clues gather(const struct http_response *response)
{
    struct clues clues = {response};
    const char *name = buffer_text(&response->headers);
    const char *end = name + response->headers.length;
    for (const char *value; name < end && (value = strchr(name, '\0') + 1) < end;
         name = strchr(value, '\0') + 1)
        for (size_t i = 0; i < CLUE_COUNT; i++)
            if (CLUES[i].length == (size_t)(value - 1 - name) && strcmp(name, CLUES[i].header) == 0)
                clues.values[i] = value;
    return clues;
}

/* The N of a value that ends in "-N". */
static unsigned count_parts(const char *value)
{
    const char *dash = value ? strrchr(value, '-') : NULL;
    unsigned long parts = dash ? strtoul(dash + 1, NULL, 10) : 0;
    return parts <= S3_MOST_PARTS ? (unsigned)parts : 0;
}

static bool is_segmented(const struct clues *clues)
{
    return clues->values[CLUE_DYNAMIC_SEGMENTS] || clues->values[CLUE_STATIC_SEGMENTS];
}

static bool is_vast_file(const struct clues *clues)
{
    const char *etag = FIRST_OF(clues->values[CLUE_ETAG], "");
    return text_starts(etag + (*etag == '"'), VAST_FILE_MARK);
}

static bool read_md5(const struct clues *clues, struct checksum *checksum)
{
    /* Google can also be reached as s3://, and the ETag of an object made of parts is no MD5 there.
     */
    if (clues->values[CLUE_GOOGLE_HASH])
        return store_read_digest(clues->response, GOOGLE_HASH, "md5=", CHECKSUM_MD5, checksum);
    const char *etag = clues->values[CLUE_ETAG];
    const char *encryption = clues->values[CLUE_ENCRYPTION];
    if (!etag || (encryption && !text_equal(encryption, "AES256")) ||
        clues->values[CLUE_CUSTOMER_KEY] || is_segmented(clues) || is_vast_file(clues) ||
        text_equal(clues->values[CLUE_CLASS], "EXPRESS_ONEZONE"))
        return false;
    etag += *etag == '"';
    size_t length = strcspn(etag, "-\"");
    if ((etag[length] == '-' && count_parts(etag) == 0) ||
        !checksum_from_hex(CHECKSUM_MD5, etag, length, checksum))
        return false;
    checksum->parts = count_parts(etag);
    return true;
}

static bool read_stated(const struct clues *clues, struct checksum *checksum)
{
    if (clues->values[CLUE_GOOGLE_HASH])
        return store_read_digest(clues->response, GOOGLE_HASH, "crc32c=", CHECKSUM_CRC32C,
                                 checksum);
    const char *type = clues->values[CLUE_TYPE];
    for (size_t i = 0; CLUES[i].algorithm; i++) {
        const char *value = clues->values[i];
        if (!value)
            continue;
        /* Some servers send a checksum of parts without its "-N", which looks like a whole one. */
        bool of_whole =
            type ? text_equal(type, "FULL_OBJECT") : count_parts(clues->values[CLUE_ETAG]) == 0;
        unsigned parts = count_parts(value);
        if ((of_whole || parts > 0) &&
            checksum_from_base64(CLUES[i].algorithm, value, strcspn(value, "-"), checksum)) {
            checksum->parts = type && of_whole ? 0 : parts;
            return true;
        }
    }
    return false;
}

bool s3_read_md5(const struct http_response *response, struct checksum *checksum)
{
    struct clues clues = gather(response);
    return read_md5(&clues, checksum);
}

static bool read_own_digest(const struct clues *clues, uint64_t size, struct checksum *checksum)
{
    const char *value = clues->values[CLUE_OWN_DIGEST];
    if (!value || strtoull(value, NULL, 10) != size || is_vast_file(clues))
        return false;
    const struct http_response *response = clues->response;
    return store_read_digest(response, S3_DIGEST_HEADER, "crc32c=", CHECKSUM_CRC32C, checksum) ||
           store_read_digest(response, S3_DIGEST_HEADER, "md5=", CHECKSUM_MD5, checksum);
}

void s3_read_checksum(const struct http_response *response, bool has_opaque_etags,
                      struct object *object)
{
    struct clues clues = gather(response);
    object->may_be_segmented = has_opaque_etags || is_segmented(&clues);
    if (read_stated(&clues, &object->checksum))
        return;
    struct checksum md5;
    bool has_md5 = !has_opaque_etags && read_md5(&clues, &md5);
    /* Servers differ most in the ETags of objects that came in parts. */
    if ((!has_md5 || object->part_size) &&
        read_own_digest(&clues, object->size, &object->checksum)) {
        object->checksum_origin = CHECKSUM_FROM_METADATA;
        if (has_md5 && md5.parts == 0)
            object->etag_md5 = md5;
        return;
    }
    object->checksum = has_md5 ? md5 : (struct checksum){0};
    if (has_md5 && !clues.values[CLUE_GOOGLE_HASH])
        object->checksum_origin = CHECKSUM_FROM_ETAG;
}

enum s3_server s3_read_server(const struct http_response *response)
{
    const char *name = FIRST_OF(http_header(response, "server"), "");
    if (text_equal(name, "MinIO"))
        return SERVER_MINIO;
    if (text_starts(name, "SeaweedFS"))
        return SERVER_SEAWEEDFS;
    if (text_starts(FIRST_OF(http_header(response, "x-amz-request-id"), ""), "tx"))
        return SERVER_CEPH_OR_SWIFT;
    /* `rclone serve s3` calls itself AmazonS3, but puts this in every reply. */
    const char *allowed = FIRST_OF(http_header(response, "access-control-allow-headers"), "");
    return strstr(allowed, "x-amz-meta-filename, x-amz-meta-from") ? SERVER_RCLONE : SERVER_OTHER;
}

static bool is_blank(const char *etag)
{
    return !etag || !etag[strspn(etag, "\"")];
}

/* A listing and a reply must give the same text. */
static char *version_without_etag(int64_t modified, uint64_t size)
{
    return text_format("(%" PRId64 " %" PRIu64 ")", modified, size);
}

/* A web page must not pass for an object just because it has a date. */
static bool comes_from_s3(const struct http_response *response)
{
    return http_header(response, "etag") || http_header(response, "x-amz-request-id") ||
           http_header(response, S3_DIGEST_HEADER) ||
           text_equal(http_header(response, "server"), "VERSITYGW");
}

char *s3_read_other_version(const struct http_response *response)
{
    const char *etag = http_header(response, "etag");
    /* Ceph compares If-Match with the ETag of the list of segments, which it does not show. */
    if (!is_blank(etag))
        return http_header(response, DYNAMIC_SEGMENTS) || http_header(response, STATIC_SEGMENTS)
                   ? text_format("segments %s", etag)
                   : NULL;
    const char *total = strrchr(FIRST_OF(http_header(response, "content-range"), ""), '/');
    int64_t modified = http_date_header(response, "last-modified");
    uint64_t size;
    return comes_from_s3(response) && http_header(response, "last-modified") &&
                   text_to_number(total ? total + 1 : http_header(response, "content-length"),
                                  &size)
               ? version_without_etag(modified, size)
               : NULL;
}

bool s3_seems_unpacked(const struct http_response *response)
{
    return response->status / 100 == 2 &&
           (!http_header(response, "content-length") ||
            text_equal(http_header(response, "x-goog-stored-content-encoding"), "gzip")) &&
           !http_header(response, "content-encoding");
}

struct page_reader {
    struct page *page;
    struct listed entry;
    char modified[sizeof("2000-01-01T00:00:00")];
    char *token;
    bool is_listing;
    bool encoded;
    bool truncated;
};

static void read_element(void *context, const char *path, const char *text)
{
    static const char ROOT[] = "ListBucketResult";
    struct page_reader *reader = context;
    if (!text_starts(path, ROOT))
        return;
    path += strlen(ROOT);
    reader->is_listing = true;
    if (strcmp(path, "/Contents/Key") == 0) {
        text_replace(&reader->entry.key, text_copy(text));
    } else if (strcmp(path, "/Contents/ETag") == 0) {
        text_replace(&reader->entry.version, text_copy(text));
        reader->entry.in_parts = count_parts(text) > 1;
    } else if (strcmp(path, "/Contents/Size") == 0) {
        text_to_number(text, &reader->entry.size);
    } else if (strcmp(path, "/Contents/LastModified") == 0) {
        text_fit(reader->modified, sizeof(reader->modified), text);
    } else if (strcmp(path, "/Contents") == 0) {
        struct tm time = {0};
        bool lacks_etag = is_blank(reader->entry.version);
        bool is_dated =
            (lacks_etag || reader->page->stops_at_directories || reader->page->wants_times) &&
            strptime(reader->modified, "%FT%T", &time);
        reader->entry.modified = is_dated ? timegm(&time) : 0;
        if (lacks_etag && is_dated)
            text_replace(&reader->entry.version,
                         version_without_etag(reader->entry.modified, reader->entry.size));
        *reader->modified = '\0';
        *ARRAY_APPEND(reader->page->entries, reader->page->count) = reader->entry;
        reader->entry = (struct listed){0};
    } else if (strcmp(path, "/CommonPrefixes/Prefix") == 0) {
        strings_add(&reader->page->directories, text);
    } else if (strcmp(path, "/NextContinuationToken") == 0 && *text) {
        text_replace(&reader->token, text_copy(text));
    } else if (strcmp(path, "/EncodingType") == 0) {
        reader->encoded = text_equal(text, "url");
    } else if (strcmp(path, "/IsTruncated") == 0) {
        reader->truncated = text_equal(text, "true");
    }
}

static int finish_page(const struct page_reader *reader, struct error *error)
{
    struct page *page = reader->page;
    if (!reader->is_listing)
        return error_set(error, "the reply is no listing; is the endpoint S3?");
    for (size_t i = 0; i < page->count; i++) {
        char **key = &page->entries[i].key;
        if (*key && reader->encoded)
            text_replace(key, url_decode_form(*key));
        if (!*key)
            return error_set(error, "the listing holds a key that no file can be named after");
    }
    for (size_t i = 0; reader->encoded && i < page->directories.count; i++)
        text_replace(&page->directories.items[i],
                     url_decode_form(page->directories.items[i]) ?: text_copy(""));
    page->can_be_divided = reader->token != NULL;
    /* A server that knows only the first version of the listing goes on from the last key. */
    AUTO_FREE char *cursor = NULL;
    if (reader->truncated && reader->token)
        cursor = url_parameter("continuation-token", reader->token);
    else if (reader->truncated && page->count > 0)
        cursor = url_parameter("marker", page->entries[page->count - 1].key);
    if (reader->truncated && (!cursor || text_equal(cursor, page->cursor)))
        return error_set(error, "the listing is cut short and cannot be continued");
    text_replace(&page->cursor, text_copy(cursor));
    return 0;
}

int s3_read_page(const struct buffer *document, struct page *page, struct error *error)
{
    struct page_reader reader = {.page = page};
    page_clear(page);
    int result = xml_visit(document, read_element, &reader, error);
    if (result == 0)
        result = finish_page(&reader, error);
    free(reader.entry.key);
    free(reader.entry.version);
    free(reader.token);
    return result;
}
