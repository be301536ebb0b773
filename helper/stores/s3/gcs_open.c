/* Google Cloud Storage, through its XML API: S3's protocol with other headers. */
#include "common/path.h"
#include "common/units.h"
#include "stores/open.h"
#include "stores/s3/s3_protocol.h"

#include <string.h>

static const struct s3_dialect GOOGLE = {
    .metadata = {"x-goog-meta-sstage-writer", "x-goog-meta-sstage-part-size",
                 "x-goog-meta-sstage-mode"},
    /* Otherwise an object stored with Content-Encoding: gzip comes unpacked, and unverifiable. */
    .read_header = "accept-encoding:gzip",
    .create_only_header = "x-goog-if-generation-match:0",
    .has_opaque_etags = true,
    .largest_object = 5 * (1024 * GIB)};

int gcs_open(const struct access *access, struct store **store, struct error *error)
{
    struct s3_store *s3 = s3_store_new(&GOOGLE, access->location->bucket);
    *store = &s3->store;
    const char *host = text_from_environment("STORAGE_EMULATOR_HOST");
    AUTO_FREE char *emulator =
        host ? text_format("%s%s", strstr(host, "://") ? "" : "http://", host) : NULL;
    const char *endpoint = access_choose(access, STORE_ENDPOINT, emulator);
    if (access_init_store(access, *store, &S3_OPERATIONS, &S3_PROTOCOL, endpoint, NULL, error) < 0)
        return -1;
    if (!emulator || !path_below((*store)->endpoint, emulator))
        (*store)->identity = access_identity(access, "google:");
    (*store)->honours_only_new = true;
    (*store)->creates_only_whole = true;
    s3->service = text_copy("storage.googleapis.com");
    s3_store_place(s3, NULL);
    access_add_header(access, STORE_BILLING_PROJECT, GOOGLE_BILLING_HEADER, &(*store)->headers);
    access_add_header(access, STORE_STORAGE_CLASS, "x-goog-storage-class",
                      &(*store)->creation_headers);
    access_add_header(access, STORE_KMS_KEY, "x-goog-encryption-kms-key-name",
                      &(*store)->creation_headers);
    return 0;
}
