/* Opens the store that a rule needs, once for all the rules that reach it the same way. */
#pragma once

#include "auth/keyring.h"
#include "common/settings.h"
#include "config/store_config.h"
#include "net/site_limits.h"
#include "plan/location.h"
#include "plan/rule.h"
#include "stores/pins.h"
#include "stores/store.h"

#include <pthread.h>

struct registry {
    const struct settings *settings;
    struct keyring *keyring;
    struct site_limits site_limits;
    struct pins pins;
    pthread_mutex_t lock; /* guards the rest */
    struct store_config site_config;
    struct store_config user_config;
    bool has_configs;
    struct opened_store *opened;
    size_t count;
};

void registry_init(struct registry *registry, const struct settings *settings);
/* From any thread. Makes no request. The store lives as long as the registry. */
struct store *registry_open(struct registry *registry, const struct location *location,
                            const struct rule *rule, struct error *error);
void registry_rest(struct registry *registry);
void registry_free(struct registry *registry);
