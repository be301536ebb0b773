/* Reads S3's descriptions of objects: response headers and listings. */
#pragma once

#include "stores/store.h"

#define S3_MOST_PARTS 10000

/* Our own checksum of a whole object: "SIZE md5=BASE64" or "SIZE crc32c=BASE64". */
#define S3_DIGEST_HEADER "x-amz-meta-sstage-digest"

/* The servers that need something of their own, and can be told from any reply. */
enum s3_server {
    SERVER_UNSEEN,
    SERVER_OTHER,
    SERVER_CEPH_OR_SWIFT,
    SERVER_MINIO,
    SERVER_RCLONE,
    SERVER_SEAWEEDFS,
};

enum s3_server s3_read_server(const struct http_response *response);
/* Fills in the best checksum of an object whose size and part size have been read. */
void s3_read_checksum(const struct http_response *response, bool has_opaque_etags,
                      struct object *object);
/* For an object whose ETag cannot be sent back in If-Match. NULL for any other. */
char *s3_read_other_version(const struct http_response *response);
/* Whether the server has unpacked an object that is stored with Content-Encoding: gzip. */
bool s3_seems_unpacked(const struct http_response *response);
/* The MD5 of the object or of its parts, unless encryption has made the ETag something else. */
bool s3_read_md5(const struct http_response *response, struct checksum *checksum);
/* The page's cursor becomes the query parameter that asks for the next. */
int s3_read_page(const struct buffer *document, struct page *page, struct error *error);
