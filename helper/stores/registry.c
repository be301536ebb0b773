#include "stores/registry.h"

#include "stores/open.h"

#include <stdlib.h>

struct opened_store {
    char *identity;
    struct store *store;
};

static int (*const OPENERS[])(const struct access *access, struct store **store,
                              struct error *error) = {
    [SCHEME_S3] = s3_open,        [SCHEME_GCS] = gcs_open, [SCHEME_AZURE] = blob_open,
    [SCHEME_AZUREML] = blob_open, [SCHEME_FTP] = ftp_open, [SCHEME_HTTP] = web_open,
    [SCHEME_HUB] = hub_open};

void registry_init(struct registry *registry, const struct settings *settings)
{
    *registry = (struct registry){.settings = settings,
                                  .keyring = keyring_new(),
                                  .pins.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    site_limits_init(&registry->site_limits, settings);
}

static int load_configs(struct registry *registry, struct error *error)
{
    if (registry->has_configs)
        return 0;
    store_config_free(&registry->site_config);
    store_config_free(&registry->user_config);
    registry->has_configs =
        store_config_load_site(&registry->site_config, registry->settings, error) == 0 &&
        store_config_load_user(&registry->user_config, error) == 0;
    return registry->has_configs ? 0 : -1;
}

/* The real store tells which server is meant. Its credentials are never looked for. */
static int open_spool(const struct access *access, const struct rule *rule, struct store **store,
                      struct error *error)
{
    struct access unused = *access;
    unused.keyring = keyring_new();
    struct store *real = NULL;
    int result = OPENERS[access->location->scheme](&unused, &real, error) < 0
                     ? -1
                     : spool_open(access, rule, real, store, error);
    store_free(real);
    keyring_free(unused.keyring);
    return result;
}

static char *identify(const struct access *access, const struct rule *rule)
{
    struct buffer identity = {0};
    AUTO_FREE char *url = location_url(access->location, access->location->path);
    buffer_add_format(&identity, "%d %d %s", access->location->scheme,
                      site_limits_allow(access->site_limits, url), access->full_bucket);
    for (size_t key = 0; key < STORE_KEY_COUNT; key++)
        buffer_add_format(&identity, "\n%s\n%s", FIRST_OF(access->own[key], ""),
                          FIRST_OF(access->site[key], ""));
    if (rule && rule->spool)
        buffer_add_format(&identity, "\n%s", rule->kind == RULE_IN ? "" : rule->spool_name);
    return buffer_take(&identity);
}

static struct store *find_or_open(struct registry *registry, const struct location *location,
                                  const char *full_bucket, const struct rule *rule,
                                  struct error *error)
{
    if (load_configs(registry, error) < 0)
        return NULL;
    struct access access = {
        location,           registry->keyring,          &registry->site_limits,
        registry->settings, .full_bucket = full_bucket, .pins = &registry->pins};
    access_gather(&access, rule, &registry->user_config, &registry->site_config);
    AUTO_FREE char *identity = identify(&access, rule);
    for (size_t i = 0; i < registry->count; i++)
        if (text_equal(registry->opened[i].identity, identity))
            return registry->opened[i].store;
    struct store *store = NULL;
    if ((rule && rule->spool ? open_spool(&access, rule, &store, error)
                             : OPENERS[location->scheme](&access, &store, error)) < 0) {
        store_free(store);
        return NULL;
    }
    *ARRAY_APPEND(registry->opened, registry->count) =
        (struct opened_store){text_copy(identity), store};
    return store;
}

struct store *registry_open(struct registry *registry, const struct location *location,
                            const struct rule *rule, struct error *error)
{
    struct location plain = location_without_revision(location);
    pthread_mutex_lock(&registry->lock);
    struct store *store = find_or_open(registry, &plain, location->bucket, rule, error);
    pthread_mutex_unlock(&registry->lock);
    location_free(&plain);
    return store;
}

void registry_rest(struct registry *registry)
{
    pthread_mutex_lock(&registry->lock);
    for (size_t i = 0; i < registry->count; i++)
        if (registry->opened[i].store->http)
            http_client_rest(registry->opened[i].store->http);
    pthread_mutex_unlock(&registry->lock);
}

void registry_free(struct registry *registry)
{
    for (size_t i = 0; i < registry->count; i++) {
        store_free(registry->opened[i].store);
        free(registry->opened[i].identity);
    }
    free(registry->opened);
    pins_free(&registry->pins);
    keyring_free(registry->keyring);
    store_config_free(&registry->site_config);
    store_config_free(&registry->user_config);
    *registry = (struct registry){0};
}
