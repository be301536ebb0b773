/* The stores. Opening one settles where it is and who asks, and makes no request. */
#pragma once

#include "stores/store.h"
#include "stores/store_options.h"

/* Each sets `store` even if it fails, for store_free(). */
int s3_open(const struct access *access, struct store **store, struct error *error);
int gcs_open(const struct access *access, struct store **store, struct error *error);
int blob_open(const struct access *access, struct store **store, struct error *error);
int ftp_open(const struct access *access, struct store **store, struct error *error);
int hub_open(const struct access *access, struct store **store, struct error *error);
int web_open(const struct access *access, struct store **store, struct error *error);
/* In place of `real`, for a rule that has a spool. */
int spool_open(const struct access *access, const struct rule *rule, const struct store *real,
               struct store **store, struct error *error);
