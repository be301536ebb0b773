/* stage.yaml: store settings for each URL prefix. */
#pragma once

#include "common/settings.h"

enum store_key {
    STORE_ENDPOINT,
    STORE_REGION,
    STORE_PROFILE,
    STORE_ANONYMOUS,
    STORE_ADDRESSING,
    STORE_CA_BUNDLE,
    STORE_REQUESTER_PAYS,
    STORE_BILLING_PROJECT,
    STORE_ENCRYPTION,
    STORE_KMS_KEY,
    STORE_STORAGE_CLASS,
    STORE_ACL,
    STORE_ETAG,
    STORE_ACCOUNT,
    STORE_TOKEN_FILE,
    STORE_TOKEN_ENV,
    STORE_KEY_COUNT,
};

struct store_section {
    char *prefix;
    char *values[STORE_KEY_COUNT]; /* a flag is "true" or "false" */
};

struct store_config {
    char *path;
    struct store_section *sections;
    size_t count;
};

const char *store_key_name(enum store_key key);
/* A missing file is empty, unless the site named it. */
int store_config_load_site(struct store_config *config, const struct settings *settings,
                           struct error *error);
int store_config_load_user(struct store_config *config, struct error *error);
/* The value under the longest prefix of `url` that has one, or NULL. */
const char *store_config_get(const struct store_config *config, const char *url,
                             enum store_key key);
void store_config_free(struct store_config *config);
