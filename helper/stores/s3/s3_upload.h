/* The operations of store.h that upload, in S3's protocol. */
#pragma once

#include "stores/store.h"

bool s3_wants_digest(const struct store *store, const struct upload *upload);
int s3_put(struct store *store, const struct upload *upload, unsigned number,
           const struct payload *payload, const struct checksum *checksum, char **receipt,
           struct call *call);
int s3_begin(struct store *store, struct upload *upload, struct call *call);
int s3_finish(struct store *store, const struct upload *upload, char *const *receipts, size_t count,
              struct call *call);
int s3_abort(struct store *store, const struct upload *upload, struct call *call);
int s3_try_write(struct store *store, const char *key, struct call *call);
bool s3_checks_crc(struct store *store, const char *key, bool waits, struct call *call);
