/* The AWS CLI's config and credentials files, read as it reads them. */
#pragma once

#include "common/error.h"
#include "common/text.h"

struct aws_config {
    struct aws_section *sections;
    size_t count;
    char *config_path;
    char *credentials_path;
};

/* Reads both files, from where the environment says. Either may be missing. */
int aws_config_load(struct aws_config *config, struct error *error);
int aws_config_parse(struct aws_config *config, char *text, bool is_credentials_file,
                     struct error *error);
bool aws_config_has(const struct aws_config *config, const char *kind, const char *name);
/* The credentials file wins, key by key. NULL if the key is missing or empty. */
const char *aws_config_get(const struct aws_config *config, const char *kind, const char *name,
                           const char *key);
/* The same for a profile, in one of the two files. */
const char *aws_config_get_in(const struct aws_config *config, bool credentials_file,
                              const char *profile, const char *key);
void aws_config_free(struct aws_config *config);

/* The profile in force when a rule names `named`, which may be NULL. */
const char *aws_config_profile(const char *named);
/* What the environment or else the profile says, or NULL. `service` is in lower case. */
const char *aws_config_endpoint(const struct aws_config *config, const char *profile,
                                const char *service);
const char *aws_config_region(const struct aws_config *config, const char *profile);
const char *aws_config_ca_bundle(const struct aws_config *config, const char *profile,
                                 const char *service);
/* Fails if the endpoint would come from a section that is missing, and so be AWS's by mistake. */
int aws_config_check_endpoint(const struct aws_config *config, const char *profile,
                              const char *service, struct error *error);
