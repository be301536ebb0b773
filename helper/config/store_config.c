#include "config/store_config.h"

#include "common/path.h"
#include "common/spelling.h"
#include "config/site.h"
#include "config/yaml_file.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define FILE_NAME "stage.yaml"
#define FLAG "true false"
#define ALL "s3 gs az azureml hf http https"

static const struct {
    const char *name;
    const char *schemes;
    const char *choices; /* NULL: any text */
} KEYS[STORE_KEY_COUNT] = {
    [STORE_ENDPOINT] = {"endpoint", "s3 gs az hf"},
    [STORE_REGION] = {"region", "s3"},
    [STORE_PROFILE] = {"profile", "s3"},
    [STORE_ANONYMOUS] = {"anonymous", "s3 gs az hf http https", FLAG},
    [STORE_ADDRESSING] = {"addressing", "s3", "path virtual"},
    [STORE_CA_BUNDLE] = {"ca-bundle", ALL},
    [STORE_REQUESTER_PAYS] = {"requester-pays", "s3", FLAG},
    [STORE_BILLING_PROJECT] = {"billing-project", "gs"},
    [STORE_ENCRYPTION] = {"encryption", "s3", "AES256 aws:kms aws:kms:dsse"},
    [STORE_KMS_KEY] = {"kms-key", "s3 gs az azureml"},
    [STORE_STORAGE_CLASS] = {"storage-class", "s3 gs az azureml"},
    [STORE_ACL] = {"acl", "s3",
                   "private public-read public-read-write authenticated-read aws-exec-read "
                   "bucket-owner-read bucket-owner-full-control"},
    [STORE_ETAG] = {"etag", "s3", "md5 opaque"},
    [STORE_ACCOUNT] = {"account", "az"},
    [STORE_TOKEN_FILE] = {"token-file", "http https"},
    [STORE_TOKEN_ENV] = {"token-env", "http https"},
};

const char *store_key_name(enum store_key key)
{
    return KEYS[key].name;
}

/* The word of `words` that equals `wanted` in any letter case, or NULL. */
static char *find_word(const char *words, const char *wanted)
{
    AUTO_STRINGS struct strings list = {0};
    strings_split(&list, words, " ");
    for (size_t i = 0; i < list.count; i++)
        if (strcasecmp(list.items[i], wanted) == 0)
            return text_copy(list.items[i]);
    return NULL;
}

static int read_value(size_t key, const yaml_node_t *node, char **value, struct error *error)
{
    const char *text = yaml_node_text(node);
    bool flag;
    if (text_equal(KEYS[key].choices, FLAG)) {
        if (yaml_node_flag(node, &flag, error) < 0)
            return -1;
        text = flag ? "true" : "false";
    }
    if (!text || !*text || strpbrk(text, "\r\n"))
        return error_set(error, "expected one value");
    if (key == STORE_ENDPOINT && settings_check_endpoint(text, error) < 0)
        return -1;
    if (key == STORE_CA_BUNDLE || key == STORE_TOKEN_FILE) {
        if (*text != '/' && !text_starts(text, "~/"))
            return error_set(error, "expected a path that starts with / or ~/");
        text_replace(value, path_expand_home(text));
    } else {
        text_replace(value,
                     KEYS[key].choices ? find_word(KEYS[key].choices, text) : text_copy(text));
    }
    return *value ? 0 : error_set(error, "expected one of: %s", KEYS[key].choices);
}

static int read_setting(struct store_section *section, const char *scheme, struct yaml_pair pair,
                        struct error *error)
{
    AUTO_FREE char *name = yaml_node_key(pair.key);
    struct spelling spelling = {.typed = name};
    for (size_t key = 0; key < STORE_KEY_COUNT; key++) {
        spelling_offer(&spelling, KEYS[key].name);
        if (!text_equal(name, KEYS[key].name))
            continue;
        AUTO_FREE char *applies = find_word(KEYS[key].schemes, scheme);
        if (!applies)
            return error_set(error, "'%s' does nothing for %s://", name, scheme);
        if (section->values[key])
            return error_set(error, "'%s' is given twice", name);
        /* A token must not go to every host there is. */
        if ((key == STORE_TOKEN_FILE || key == STORE_TOKEN_ENV) &&
            text_ends(section->prefix, "://"))
            return error_set(error, "'%s' needs a prefix that names a host", name);
        return read_value(key, pair.value, &section->values[key], error) < 0
                   ? error_prefix(error, "%s", name)
                   : 0;
    }
    error_set(error, "unknown key '%s'", name);
    return spelling_hint(&spelling, error);
}

static int read_section(struct store_config *config, struct yaml_file *file, struct yaml_pair pair,
                        struct error *error)
{
    const char *prefix = yaml_node_text(pair.key);
    const char *rest = strstr(prefix, "://");
    AUTO_FREE char *typed = text_slice(prefix, rest ? (size_t)(rest - prefix) : 0);
    AUTO_FREE char *scheme = find_word(ALL, typed);
    if (!rest || !scheme) {
        error_set(error, "expected a prefix such as s3://bucket/; the schemes are: " ALL);
        return yaml_file_locate(file, pair.key, error);
    }
    struct store_section *section = ARRAY_APPEND(config->sections, config->count);
    int length = (int)strlen(rest) - (text_ends(rest, "/") && !text_equal(rest, "://"));
    section->prefix = text_format("%s%.*s", scheme, length, rest);
    if (yaml_file_expect_mapping(file, pair.value, "the prefix's settings", error) < 0)
        return -1;
    for (size_t i = 0; i < yaml_node_length(pair.value); i++) {
        struct yaml_pair setting = yaml_file_pair(file, pair.value, i);
        if (read_setting(section, scheme, setting, error) < 0)
            return yaml_file_locate(file, setting.key, error);
    }
    return 0;
}

static int load(struct store_config *config, bool required, struct error *error)
{
    AUTO_YAML struct yaml_file file = {0};
    if (yaml_file_load(&file, config->path, error) < 0) {
        bool absent = error->kind == ERROR_ABSENT;
        error->kind = ERROR_FAILED;
        return absent && !required ? 0 : -1;
    }
    const yaml_node_t *root = yaml_file_root(&file);
    if (yaml_file_expect_mapping(&file, root, "URL prefixes", error) < 0)
        return -1;
    for (size_t i = 0; i < yaml_node_length(root); i++)
        if (read_section(config, &file, yaml_file_pair(&file, root, i), error) < 0)
            return -1;
    return 0;
}

int store_config_load_site(struct store_config *config, const struct settings *settings,
                           struct error *error)
{
    const char *named = settings->text[SETTING_CONFIG];
    *config = (struct store_config){.path = named ? text_copy(named) : site_file_path(FILE_NAME)};
    return load(config, named != NULL, error);
}

int store_config_load_user(struct store_config *config, struct error *error)
{
    const char *base = text_from_environment("XDG_CONFIG_HOME");
    AUTO_FREE char *directory = path_expand_home(base ? base : "~/.config");
    *config = (struct store_config){.path = path_join(directory, "slurm-stage/" FILE_NAME)};
    return load(config, false, error);
}

const char *store_config_get(const struct store_config *config, const char *url, enum store_key key)
{
    const struct store_section *best = NULL;
    for (size_t i = 0; i < config->count; i++) {
        const struct store_section *section = &config->sections[i];
        if (section->values[key] && path_below(section->prefix, url) &&
            (!best || strlen(section->prefix) >= strlen(best->prefix)))
            best = section;
    }
    return best ? best->values[key] : NULL;
}

void store_config_free(struct store_config *config)
{
    for (size_t i = 0; i < config->count; i++) {
        free(config->sections[i].prefix);
        for (size_t key = 0; key < STORE_KEY_COUNT; key++)
            free(config->sections[i].values[key]);
    }
    free(config->sections);
    free(config->path);
    *config = (struct store_config){0};
}
