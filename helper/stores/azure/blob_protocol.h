/* Addresses and signs requests to Azure Blob Storage. */
#pragma once

#include "stores/request.h"

struct blob_store {
    struct store store;
    char *container_url;          /* NULL: the credentials say, for a datastore */
    struct strings write_headers; /* from its settings, for blobs and blocks alike */
};

extern const struct store_operations BLOB_OPERATIONS;
extern const struct protocol BLOB_PROTOCOL;
