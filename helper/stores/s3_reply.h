/* Reads S3's descriptions of objects: response headers and listings. */
#pragma once

#include "stores/store.h"

#define S3_MOST_PARTS 10000

/* The cheapest checksum whose meaning is certain. */
bool s3_read_checksum(const struct http_response *response, struct checksum *checksum);
/* The same, but never from the ETag. */
bool s3_read_stated_checksum(const struct http_response *response, struct checksum *checksum);
/* The MD5 of the object or of its parts, unless encryption has made the ETag something else. */
bool s3_read_md5(const struct http_response *response, struct checksum *checksum);
/* The page's cursor becomes the query parameter that asks for the next. */
int s3_read_page(const struct buffer *document, struct page *page, struct error *error);
