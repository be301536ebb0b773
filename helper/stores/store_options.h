/* How a rule reaches its store: each choice from the strongest place that makes it. */
#pragma once

#include "auth/keyring.h"
#include "config/store_config.h"
#include "net/site_limits.h"
#include "plan/location.h"
#include "plan/rule.h"

struct access {
    const struct location *location;
    struct keyring *keyring;
    struct site_limits *site_limits;
    const struct settings *settings;
    /* From the rule, the command line or the user's stage.yaml. */
    const char *own[STORE_KEY_COUNT];
    /* From the site's stage.yaml or plugstack.conf. */
    const char *site[STORE_KEY_COUNT];
    const char *full_bucket; /* with its revision, which `location` lacks */
    struct pins *pins;
};

void access_gather(struct access *access, const struct rule *rule, const struct store_config *user,
                   const struct store_config *site);
/* `from_environment`, the user's cloud environment, ranks between the two. It may be NULL. */
const char *access_choose(const struct access *access, enum store_key key,
                          const char *from_environment);
bool access_flag(const struct access *access, enum store_key key);
/* The identity `name`, or NULL if access is to be anonymous. */
struct identity *access_identity(const struct access *access, const char *name);
/* Adds "HEADER:VALUE" if the choice is made. */
void access_add_header(const struct access *access, enum store_key key, const char *header,
                       struct strings *headers);

struct protocol;
struct store;
struct store_operations;
/* Sets up what all stores have. `endpoint` is NULL for the provider's own. */
int access_init_store(const struct access *access, struct store *store,
                      const struct store_operations *operations, const struct protocol *protocol,
                      const char *endpoint, const char *ca_bundle, struct error *error);
