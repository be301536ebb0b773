/* Addresses and signs S3's requests, and finds a bucket's region. */
#pragma once

#include "stores/request.h"
#include "stores/s3/s3_reply.h"

#include <pthread.h>

/* Where a kind of server departs from the protocol. */
struct s3_dialect {
    const char *signing_name; /* NULL: it takes a bearer token, and has no regions */
    struct metadata_headers metadata;
    const char *read_header;       /* may be NULL */
    const char *whole_read_header; /* may be NULL */
    const char *create_only_header;
    bool has_opaque_etags;
    bool lists_only_directories; /* and in no order */
    uint64_t largest_object;     /* 0: as large as its parts allow */
};

/* Never changes, since requests in flight may still use one that has been replaced. */
struct s3_place {
    char *region;
    char *bucket_url;
    char *host_header;
    struct s3_place *earlier;
};

struct s3_store {
    struct store store;
    const struct s3_dialect *dialect;
    char *bucket;
    char *service; /* the start of the provider's own host */
    bool virtual_host;
    struct s3_place *_Atomic place;
    atomic_bool refuses_conditions;
    /* These four are learnt from replies. */
    atomic_bool uses_kms;
    _Atomic enum s3_server server;
    atomic_bool has_given_md5;
    atomic_bool has_given_other_etag;
    pthread_mutex_t trial_lock;
    atomic_bool crc_was_tried;
    bool checks_crc;
};

#define GOOGLE_BILLING_HEADER "x-goog-user-project"

extern const struct store_operations S3_OPERATIONS;
extern const struct protocol S3_PROTOCOL;

const struct s3_dialect *s3_dialect_of(const struct store *store);
struct s3_store *s3_store_new(const struct s3_dialect *dialect, const char *bucket);
/* Directs all later requests, unless `region` is no name of one. NULL: the provider has none. */
bool s3_store_place(struct s3_store *s3, const char *region);
void s3_store_free(struct store *store);
