/* The operations of store.h that read, in S3's protocol. */
#pragma once

#include "stores/store.h"

int s3_describe(struct store *store, const struct http_response *response, struct object *object,
                struct error *error);
int s3_stat(struct store *store, const char *key, struct object *object, struct call *call);
int s3_list(struct store *store, const char *prefix, struct page *page, struct call *call);
int s3_get(struct store *store, const struct read_request *read, const struct receiver *receiver,
           struct call *call);
int s3_part_size(struct store *store, const char *key, const struct object *object, unsigned number,
                 uint64_t *size, struct call *call);
