/* A place that holds files: a file system path or a store's URL. */
#pragma once

#include "common/error.h"

#include <stdbool.h>

enum scheme {
    SCHEME_FILE,
    SCHEME_S3,
    SCHEME_GCS,
    SCHEME_AZURE,
    SCHEME_AZUREML,
    SCHEME_FTP,
    SCHEME_HTTP,
    SCHEME_HUB,
    SCHEME_COUNT,
};

/* What a scheme can do. SCHEMES in location.c has a row for each. */
enum {
    SCHEME_LISTS = 1, /* it has directories, which a glob can search */
    SCHEME_WRITES = 2,
    SCHEME_HAS_ENDPOINT = 4,
    SCHEME_HAS_PROFILE = 8,
    SCHEME_HAS_ANONYMOUS = 16,
    SCHEME_KEEPS_URL = 32, /* the bucket is an origin, and the path is encoded and has the query */
    SCHEME_HAS_REVISIONS = 64, /* the bucket may end in "@REVISION" */
};

/* On the web, the bucket is the origin and the path has the query. Either may hold a secret. */
struct location {
    enum scheme scheme;
    char *bucket; /* NULL on a file system */
    char *path;   /* a key has no leading slash */
};

/* The length of the "scheme://" that `text` starts with, or 0. */
size_t location_scheme_length(const char *text);
int location_parse(const char *text, struct location *location, struct error *error);
/* Whether its scheme has all of these abilities. */
bool location_can(const struct location *location, unsigned abilities);
/* What its kind of store calls a bucket. */
const char *location_bucket_noun(const struct location *location);
/* What a message calls a kind of store that cannot be written to, or not listed. */
const char *location_store_noun(const struct location *location);
/* As location_can(), for text that is not yet parsed. */
bool location_text_can(const char *text, unsigned abilities);
bool location_is_web(const char *text);
/* The same place whatever the revision, as settings and the cache know it. The caller frees it. */
struct location location_without_revision(const struct location *location);
/* What a file or directory that stands for it would be called. */
char *location_name(const struct location *location);
/* The path or key of the file `name` below it. */
char *location_path_below(const struct location *location, const char *name);
/* The URL or path of `path` in the same place as `location`, with no secret in it. */
char *location_url(const struct location *location, const char *path);
/* What others may know of it: the bucket, or "file". */
char *location_public_name(const struct location *location);
void location_free(struct location *location);
