#include "stores/store_options.h"

#include "stores/store.h"

#include <string.h>

void access_gather(struct access *access, const struct rule *rule, const struct store_config *user,
                   const struct store_config *site)
{
    static const struct {
        enum store_key key;
        enum setting_id setting;
    } SETTINGS_FOR_S3[] = {{STORE_ENDPOINT, SETTING_ENDPOINT}, {STORE_REGION, SETTING_REGION}};
    const struct settings *settings = access->settings;
    AUTO_FREE char *url = location_url(access->location, access->location->path);
    for (enum store_key key = 0; key < STORE_KEY_COUNT; key++) {
        access->own[key] = store_config_get(user, url, key);
        access->site[key] = store_config_get(site, url, key);
    }
    for (size_t i = 0; access->location->scheme == SCHEME_S3 && i < COUNT_OF(SETTINGS_FOR_S3);
         i++) {
        enum setting_id id = SETTINGS_FOR_S3[i].setting;
        enum store_key key = SETTINGS_FOR_S3[i].key;
        if (settings->origin[id] == ORIGIN_COMMAND_LINE)
            access->own[key] = settings->text[id];
        else if (!access->site[key])
            access->site[key] = settings->text[id];
    }
    const char *profile = rule_option(rule, OPTION_PROFILE);
    access->own[STORE_ENDPOINT] =
        FIRST_OF(rule_option(rule, OPTION_ENDPOINT), access->own[STORE_ENDPOINT]);
    access->own[STORE_PROFILE] = FIRST_OF(profile, access->own[STORE_PROFILE]);
    /* Naming a profile outranks a weaker place's "anonymous". */
    if (rule_option(rule, OPTION_ANONYMOUS))
        access->own[STORE_ANONYMOUS] = "true";
    else if (profile || (access->own[STORE_PROFILE] && !access->own[STORE_ANONYMOUS]))
        access->own[STORE_ANONYMOUS] = "false";
}

const char *access_choose(const struct access *access, enum store_key key,
                          const char *from_environment)
{
    return FIRST_OF(access->own[key], from_environment, access->site[key]);
}

bool access_flag(const struct access *access, enum store_key key)
{
    return text_equal(access_choose(access, key, NULL), "true");
}

struct identity *access_identity(const struct access *access, const char *name)
{
    return access_flag(access, STORE_ANONYMOUS) ? NULL : keyring_identity(access->keyring, name);
}

void access_add_header(const struct access *access, enum store_key key, const char *header,
                       struct strings *headers)
{
    const char *value = access_choose(access, key, NULL);
    if (value)
        strings_take(headers, text_format("%s:%s", header, value));
}

static char *without_slash(const char *url)
{
    return url ? text_slice(url, strlen(url) - text_ends(url, "/")) : NULL;
}

int access_init_store(const struct access *access, struct store *store,
                      const struct store_operations *operations, const struct protocol *protocol,
                      const char *endpoint, const char *ca_bundle, struct error *error)
{
    *store = (struct store){.operations = operations,
                            .protocol = protocol,
                            .endpoint = without_slash(endpoint),
                            .timeout = access->settings->stall_seconds};
    store->has_opaque_etags = text_equal(access_choose(access, STORE_ETAG, NULL), "opaque");
    /* A prefix such as s3://bucket/ in allow= means the site's own server, or the provider's. */
    AUTO_FREE char *url = location_url(access->location, access->location->path);
    AUTO_FREE char *site_endpoint = without_slash(access->site[STORE_ENDPOINT]);
    bool allowed = !location_can(access->location, SCHEME_KEEPS_URL) &&
                   text_equal(store->endpoint, site_endpoint) &&
                   site_limits_allow(access->site_limits, url);
    store->http = http_client_new(access_choose(access, STORE_CA_BUNDLE, ca_bundle),
                                  access->site_limits, !allowed);
    if (endpoint && settings_check_endpoint(endpoint, error) < 0)
        return error_prefix(error, "the endpoint in the environment or the profile");
    return 0;
}
