/*
 * An object store: a table of operations that build requests and read replies. Each is one try.
 * Retrying, verifying and counting belong to the engine.
 */
#pragma once

#include "auth/keyring.h"
#include "net/checksum.h"
#include "net/http.h"
#include "plan/location.h"

#define OBJECT_VERSION_SIZE 128
#define ATTEMPT_ID_SIZE 64

/* That S3 takes, or copies, in one request. */
#define LARGEST_WHOLE_OBJECT (UINT64_C(5) << 30)
#define OPAQUE_ETAG_ADVICE "set `etag: opaque` for this prefix in stage.yaml"

/* Where a checksum comes from, and so whether sound bytes can fail it. */
enum checksum_origin {
    CHECKSUM_STATED,
    CHECKSUM_FROM_ETAG,     /* which looks like an MD5, and may be none */
    CHECKSUM_FROM_METADATA, /* ours, which some servers keep when the content is replaced */
};

struct object {
    uint64_t size;
    int64_t modified;         /* seconds since the epoch, on our clock where the reply allows */
    struct checksum checksum; /* the cheapest one that the store vouches for */
    bool size_is_unknown;     /* until it has all arrived */
    bool only_whole;          /* it cannot be read in ranges */
    bool in_one_stream;       /* it can, but each would cost a login */
    uint64_t part_size;       /* if we uploaded it in parts */
    unsigned mode;            /* if we uploaded it from an executable file */
    int64_t uploaded;         /* `modified` on the store's clock, as a listing has it; or 0 */
    enum checksum_origin checksum_origin;
    struct checksum etag_md5; /* if `checksum` is from our metadata, and may prove outdated */
    bool may_be_segmented;    /* a large object of Swift's API, which is listed as an empty one */
    char version[OBJECT_VERSION_SIZE];
    char attempt_id[ATTEMPT_ID_SIZE]; /* the attempt that uploaded it, if it was one of ours */
};

struct listed {
    char *key;
    uint64_t size;
    char *version;
    bool in_parts; /* its checksum is made of several */
    bool only_whole;
    int64_t modified; /* only if the page stops at directories or, on S3, wants times */
};

/* One page of a listing. Start with a zeroed one, and ask again while `cursor` is set. */
struct page {
    struct listed *entries;
    size_t count;
    char *cursor;
    bool can_be_divided; /* the store honours `start_after`, and lists in order */
    const char *start_after;
    bool stops_at_directories;
    bool wants_times;
    struct strings directories;
};

/* From a receiver's `begin`: the body is not wanted. The read ends there, and succeeds. */
#define RECEIVER_DECLINES 1

struct receiver {
    /* Optional. `object` describes the reply: for a range, its size is the range's. */
    int (*begin)(void *context, const struct object *object, struct error *error);
    int (*write)(void *context, const char *bytes, size_t length, struct error *error);
    void *context;
};

struct read_request {
    const char *key;
    const char *version; /* NULL: any. Another version gives ERROR_CHANGED. */
    uint64_t offset;
    uint64_t length; /* 0: the whole object */
};

/* A whole object or, with an `id`, an upload in parts. */
struct upload {
    const char *key;
    const char *attempt_id; /* NULL: unmarked */
    uint64_t size;
    uint64_t part_size;
    enum checksum_algorithm algorithm; /* of each request; CHECKSUM_NONE stands for MD5 */
    char *id;
    bool only_new; /* an object that is there gives ERROR_CHANGED, if the store can tell */
    /* Of all `size` bytes, if the store wants it. A stream has it only by `finish`. */
    struct checksum digest;
    bool digest_is_late;
    unsigned mode; /* of the file, which is stored if that is executable */
};

/* The names of the headers that carry our own metadata. */
struct metadata_headers {
    const char *attempt_id;
    const char *part_size;
    const char *mode;
};

struct commit;
struct header_list;
struct protocol;
struct store;

/* One that can only be read has just `stat` and `get`. */
struct store_operations {
    int (*stat)(struct store *store, const char *key, struct object *object, struct call *call);
    int (*list)(struct store *store, const char *prefix, struct page *page, struct call *call);
    int (*get)(struct store *store, const struct read_request *read,
               const struct receiver *receiver, struct call *call);
    /* Optional. The size of a part of a multipart object, from 1; 0 if the store will not tell. */
    int (*part_size)(struct store *store, const char *key, const struct object *object,
                     unsigned number, uint64_t *size, struct call *call);
    /* Sends the whole object if `number` is 0. Else `receipt` gets what `finish` needs. */
    int (*put)(struct store *store, const struct upload *upload, unsigned number,
               const struct payload *payload, const struct checksum *checksum, char **receipt,
               struct call *call);
    /*
     * Optional. Whether uploads may carry a CRC32C, which is far cheaper than MD5. The first call
     * asks the store; others meanwhile say no, unless `waits`.
     */
    bool (*checks_crc)(struct store *store, const char *key, bool waits, struct call *call);
    /* Optional. Whether an upload in parts could not be checked later without its `digest`. */
    bool (*wants_digest)(const struct store *store, const struct upload *upload);
    int (*begin)(struct store *store, struct upload *upload, struct call *call);
    int (*finish)(struct store *store, const struct upload *upload, char *const *receipts,
                  size_t count, struct call *call);
    int (*abort)(struct store *store, const struct upload *upload, struct call *call);
    /* Finds out whether `key` could be written, and leaves nothing visible. */
    int (*try_write)(struct store *store, const char *key, struct call *call);
    /* Succeeds if the key is absent. */
    int (*remove)(struct store *store, const char *key, struct call *call);
    /* Optional. Hears of a file that was listed elsewhere, so that it need not ask about it. */
    void (*expect)(struct store *store, const struct listed *listed);
    /* Optional. As pins_agree(), for the revision that it reads. Asks the store nothing. */
    int (*pin)(struct store *store, struct commit *commit, struct error *error);
    /* Optional. Before each run, catches up with what other processes have written. */
    int (*refresh)(struct store *store, struct error *error);
    /* Frees what the particular kind of store holds. */
    void (*free)(struct store *store);
};

struct store {
    const struct store_operations *operations;
    const struct protocol *protocol; /* NULL for a web server */
    struct http_client *http;
    char *endpoint; /* NULL: the provider's own */
    char *account;  /* on Azure, where the same container name can mean different things */
    struct identity *identity; /* NULL: anonymous on request */
    double timeout;
    _Atomic int64_t clock_offset;
    enum checksum_algorithm algorithm; /* that uploads must carry; CHECKSUM_NONE if MD5 will do */
    bool honours_only_new;             /* for certain: many S3 servers ignore it */
    bool creates_only_whole;           /* it honours that for any size, but not in parts */
    bool has_opaque_etags;             /* by its settings */
    bool is_spool;                     /* it lies on a file system, and shares that one's workers */
    atomic_bool denies_parts;          /* though it may take whole objects */
    atomic_bool drops_directories;     /* `put` has passed over the marker of one */
    struct strings headers;            /* from its settings */
    struct strings creation_headers;   /* the same, for new objects */
};

void store_free(struct store *store);
/* Whether a write that keeps an object's size and time is sure to give it another version. */
bool store_version_is_exact(const struct location *location, const char *version);

/* What the stores share. `credentials` is NULL for a store without an identity. */
int store_credentials(struct store *store, const struct credentials **credentials,
                      struct call *call);
/* The store has called these expired. Returns whether there are others to try. */
bool store_renew(struct store *store, const struct credentials *credentials, struct call *call);
/* All but the checksum. */
int store_read_object(const struct http_response *response, const struct metadata_headers *names,
                      struct object *object, struct error *error);
/* The same, where the ETag does not serve as the version. */
int store_read_object_as(const struct http_response *response, const char *version,
                         const struct metadata_headers *names, struct object *object,
                         struct error *error);
void store_describe_upload(const struct store *store, const struct upload *upload,
                           const struct metadata_headers *names, struct header_list *headers);
/* Finds the base64 that follows `label` in any header called `name`. */
bool store_read_digest(const struct http_response *response, const char *name, const char *label,
                       enum checksum_algorithm algorithm, struct checksum *checksum);

/* Empties the page and keeps its cursor. */
void page_clear(struct page *page);
void page_free(struct page *page);
