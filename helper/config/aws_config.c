#include "config/aws_config.h"

#include "common/io.h"
#include "common/path.h"
#include "common/units.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
/* In capitals, the section whose keys every other section of its file has too. */
#define INHERITED "DEFAULT"
#define LARGEST_FILE (4 * MIB)
#define LONGEST_KEY 256
#define LONGEST_VALUE 16384

struct aws_entry {
    char *key; /* lower case; "s3.addressing_style" within a nested block */
    char *value;
};

struct aws_section {
    char *name; /* "profile NAME", whichever file it came from; or "services NAME" and so on */
    bool in_credentials_file;
    struct aws_entry *entries;
    size_t count;
};

/* INI libraries know neither the nested blocks nor that indentation alone starts them. */
struct reader {
    struct aws_config *config;
    bool is_credentials_file;
    struct aws_section *section;
    struct aws_entry *parent; /* the last key that was not nested */
    size_t parent_indent;
};

/* In place. */
static char *unquote(char *text)
{
    char *close = *text && strchr("\"'", *text) ? strchr(text + 1, *text) : NULL;
    if (!close || close[1])
        return text;
    *close = '\0';
    return text + 1;
}

/*
 * The AWS CLI would send quotes and comments, and be refused. But a command line needs its quotes,
 * and a secret may hold anything.
 */
static char *clean_value(const char *key, char *value)
{
    static const char *const SINGLE_WORDS[] = {"aws_access_key_id", "region", "endpoint_url",
                                               "role_arn"};
    const char *name = strrchr(key, '.') ? strrchr(key, '.') + 1 : key;
    char *rest = value + strcspn(value, " \t");
    for (size_t i = 0; i < COUNT_OF(SINGLE_WORDS); i++)
        if (text_equal(name, SINGLE_WORDS[i]) && strchr("#;", rest[strspn(rest, " \t")]))
            *rest = '\0';
    return text_equal(key, "credential_process") ? value : unquote(value);
}

static char *section_name(char *header, bool is_credentials_file)
{
    if (text_equal(header, INHERITED))
        return text_copy(header);
    if (is_credentials_file || text_equal(header, "default"))
        return text_format("profile %s", header);
    size_t kind_length = strcspn(header, " \t");
    const char *name = unquote(text_trim(header + kind_length));
    return text_format("%.*s %s", (int)kind_length, header, name);
}

static int read_header(struct reader *reader, char *line, struct error *error)
{
    char *close = strrchr(line, ']');
    if (!close)
        return error_set(error, "a section's name lacks its ']'");
    *close = '\0';
    reader->section = ARRAY_APPEND(reader->config->sections, reader->config->count);
    reader->section->name = section_name(line + 1, reader->is_credentials_file);
    reader->section->in_credentials_file = reader->is_credentials_file;
    reader->parent = NULL;
    return 0;
}

static int read_key(struct reader *reader, char *line, size_t indent, struct error *error)
{
    struct aws_section *section = reader->section;
    bool nested = reader->parent && indent > reader->parent_indent;
    if (nested && *reader->parent->value) {
        if (strlen(reader->parent->value) + strlen(line) >= LONGEST_VALUE)
            return error_set(error, "an indented value goes on for more than %d bytes",
                             LONGEST_VALUE);
        text_replace(&reader->parent->value, text_format("%s\n%s", reader->parent->value, line));
        return 0;
    }
    char *separator = strpbrk(line, nested ? "=" : "=:");
    if (!separator || !section)
        return error_set(error, section ? "expected KEY = VALUE" : "expected [SECTION]");
    *separator = '\0';
    const char *name = text_trim(line);
    if (strlen(name) > LONGEST_KEY)
        return error_set(error, "the key is longer than %d bytes", LONGEST_KEY);
    for (char *at = line; *at && !nested; at++)
        *at = (char)tolower((unsigned char)*at);
    char *key = nested ? text_format("%s.%s", reader->parent->key, name) : text_copy(name);
    size_t parent = nested ? (size_t)(reader->parent - section->entries) : section->count;
    char *value = text_trim(separator + 1);
    struct aws_entry *entry = ARRAY_APPEND(section->entries, section->count);
    entry->key = key;
    entry->value = text_copy(clean_value(key, value));
    reader->parent = &section->entries[parent];
    reader->parent_indent = nested ? reader->parent_indent : indent;
    return 0;
}

int aws_config_parse(struct aws_config *config, char *text, bool is_credentials_file,
                     struct error *error)
{
    struct reader reader = {.config = config, .is_credentials_file = is_credentials_file};
    if (text_starts(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    /* Python, and so the AWS CLI, also ends a line at a lone CR. */
    for (char *at = text; (at = strchr(at, '\r')); at++)
        *at = at[1] == '\n' ? ' ' : '\n';
    /* And it takes a no-break space, as copied from a web page, for a blank. */
    for (char *at = text; (at = strchr(at, *NO_BREAK_SPACE)); at++)
        if (text_starts(at, NO_BREAK_SPACE))
            memset(at, ' ', strlen(NO_BREAK_SPACE));
    for (size_t number = 1; text; number++) {
        char *raw = strsep(&text, "\n");
        char *line = text_trim(raw);
        size_t indent = (size_t)(line - raw);
        if (!*line || *line == '#' || *line == ';')
            continue;
        bool is_header = *line == '[' && !(reader.parent && indent > reader.parent_indent);
        /* The line may hold a secret, so only its number is shown. */
        if ((is_header ? read_header(&reader, line, error)
                       : read_key(&reader, line, indent, error)) < 0)
            return error_prefix(error, "line %zu", number);
    }
    return 0;
}

static int load_file(struct aws_config *config, const char *path, bool is_credentials_file,
                     struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    if (io_read_file(path, LARGEST_FILE, &text, error) < 0)
        return error->kind == ERROR_ABSENT ? 0 : -1;
    if (strlen(text.data) != text.length)
        return error_set(error, "%s is not plain text; save it as UTF-8", path);
    if (aws_config_parse(config, text.data, is_credentials_file, error) < 0)
        return error_prefix(error, "%s", path);
    return 0;
}

int aws_config_load(struct aws_config *config, struct error *error)
{
    *config = (struct aws_config){
        .config_path =
            path_expand_home(FIRST_OF(text_from_environment("AWS_CONFIG_FILE"), "~/.aws/config")),
        .credentials_path = path_expand_home(
            FIRST_OF(text_from_environment("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials")),
    };
    if (load_file(config, config->config_path, false, error) < 0)
        return -1;
    return load_file(config, config->credentials_path, true, error);
}

/* Of [default] and [profile default], only the later counts. */
static const struct aws_section *find_section(const struct aws_config *config,
                                              bool credentials_file, const char *name)
{
    for (size_t i = config->count; i-- > 0;)
        if (config->sections[i].in_credentials_file == credentials_file &&
            text_equal(config->sections[i].name, name))
            return &config->sections[i];
    return NULL;
}

bool aws_config_has(const struct aws_config *config, const char *kind, const char *name)
{
    AUTO_FREE char *section = text_format("%s %s", kind, name);
    return find_section(config, true, section) || find_section(config, false, section);
}

static const char *find_value(const struct aws_section *section, const char *key)
{
    for (size_t i = section->count; i-- > 0;)
        if (text_equal(section->entries[i].key, key))
            return section->entries[i].value;
    return NULL;
}

static const char *look_up(const struct aws_config *config, bool credentials_file, const char *name,
                           const char *key)
{
    const struct aws_section *own = find_section(config, credentials_file, name);
    const char *value = own ? find_value(own, key) : NULL;
    for (size_t i = config->count; own && !value && i-- > 0;)
        if (config->sections[i].in_credentials_file == credentials_file &&
            text_equal(config->sections[i].name, INHERITED))
            value = find_value(&config->sections[i], key);
    return value && *value ? value : NULL;
}

const char *aws_config_get(const struct aws_config *config, const char *kind, const char *name,
                           const char *key)
{
    AUTO_FREE char *section = text_format("%s %s", kind, name);
    return FIRST_OF(look_up(config, true, section, key), look_up(config, false, section, key));
}

const char *aws_config_get_in(const struct aws_config *config, bool credentials_file,
                              const char *profile, const char *key)
{
    AUTO_FREE char *section = text_format("profile %s", profile);
    return look_up(config, credentials_file, section, key);
}

const char *aws_config_profile(const char *named)
{
    return FIRST_OF(named, text_from_environment("AWS_DEFAULT_PROFILE"),
                    text_from_environment("AWS_PROFILE"), "default");
}

/* Below a command's name, where the AWS CLI's endpoint plugin reads it. S3 has two commands. */
static const char *command_setting(const struct aws_config *config, const char *profile,
                                   const char *service, const char *name)
{
    AUTO_FREE char *key = text_format("%s.%s", service, name);
    AUTO_FREE char *api_key = text_format("%sapi.%s", service, name);
    return FIRST_OF(aws_config_get(config, "profile", profile, key),
                    aws_config_get(config, "profile", profile, api_key));
}

static bool ignores_endpoints(const struct aws_config *config, const char *profile)
{
    return text_is_true(
        FIRST_OF(text_from_environment("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                 aws_config_get(config, "profile", profile, "ignore_configured_endpoint_urls")));
}

static const char *endpoint_from_environment(const char *service)
{
    AUTO_FREE char *variable = text_format("AWS_ENDPOINT_URL_%s", service);
    for (char *at = variable; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return FIRST_OF(text_from_environment(variable), text_from_environment("AWS_ENDPOINT_URL"));
}

int aws_config_check_endpoint(const struct aws_config *config, const char *profile,
                              const char *service, struct error *error)
{
    const char *services = aws_config_get(config, "profile", profile, "services");
    if (!services || aws_config_has(config, "services", services) ||
        ignores_endpoints(config, profile) || endpoint_from_environment(service))
        return 0;
    return error_set(error,
                     "the AWS profile '%s' takes its endpoints from [services %s], which %s lacks",
                     profile, services, config->config_path);
}

const char *aws_config_endpoint(const struct aws_config *config, const char *profile,
                                const char *service)
{
    if (ignores_endpoints(config, profile))
        return NULL;
    AUTO_FREE char *key = text_format("%s.endpoint_url", service);
    const char *services = aws_config_get(config, "profile", profile, "services");
    return FIRST_OF(endpoint_from_environment(service),
                    services ? aws_config_get(config, "services", services, key) : NULL,
                    aws_config_get(config, "profile", profile, "endpoint_url"),
                    command_setting(config, profile, service, "endpoint_url"));
}

const char *aws_config_region(const struct aws_config *config, const char *profile)
{
    return FIRST_OF(text_from_environment("AWS_REGION"),
                    text_from_environment("AWS_DEFAULT_REGION"),
                    aws_config_get(config, "profile", profile, "region"));
}

const char *aws_config_ca_bundle(const struct aws_config *config, const char *profile,
                                 const char *service)
{
    return FIRST_OF(text_from_environment("AWS_CA_BUNDLE"),
                    aws_config_get(config, "profile", profile, "ca_bundle"),
                    command_setting(config, profile, service, "ca_bundle"));
}

void aws_config_free(struct aws_config *config)
{
    for (size_t i = 0; i < config->count; i++) {
        struct aws_section *section = &config->sections[i];
        for (size_t j = 0; j < section->count; j++) {
            free(section->entries[j].key);
            free(section->entries[j].value);
        }
        free(section->entries);
        free(section->name);
    }
    free(config->sections);
    free(config->config_path);
    free(config->credentials_path);
    *config = (struct aws_config){0};
}
