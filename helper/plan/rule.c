#include "plan/rule.h"

#include "common/plugin_protocol.h"
#include "common/settings.h"
#include "common/spelling.h"
#include "plan/glob.h"
#include "plan/location.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define IN (1U << RULE_IN)
#define OUT (1U << RULE_OUT)
#define COPY (1U << RULE_COPY)
#define ANY (IN | OUT | COPY | 1U << RULE_DONE)

const char *const RULE_KIND_NAMES[RULE_KIND_COUNT] = {"stage-in", "stage-out", "stage-done", "cp"};

static const char *const WHEN_NAMES[] = {"success", "failure", "always"};

static int find_when(const char *value)
{
    for (size_t i = 0; i < COUNT_OF(WHEN_NAMES); i++)
        if (strcasecmp(value, WHEN_NAMES[i]) == 0)
            return (int)i;
    return -1;
}

static int check_when(const char *value, struct error *error)
{
    if (find_when(value) < 0)
        return error_set(error, "expected success, failure or always, not '%s'", value);
    return 0;
}

static int check_variable(const char *value, struct error *error)
{
    if (!text_is_variable_name(value))
        return error_set(error, "'%s' is not a variable name", value);
    if (text_equal(value, STAGE_DIR_VARIABLE) || text_starts(value, "SSTAGE_"))
        return error_set(error, "the name %s is reserved", value);
    return 0;
}

static int check_list(const char *value, struct error *error)
{
    return location_scheme_length(value) > 0
               ? error_set(error,
                           "expected a file system path; fetch the list first, with sstage cp")
               : 0;
}

static int check_cache(const char *value, struct error *error)
{
    return !*value || strcasecmp(value, "immutable") == 0
               ? 0
               : error_set(error, "expected 'cache' or 'cache=immutable'");
}

static int check_mount(const char *value, struct error *error)
{
    return !*value || strcasecmp(value, "all") == 0
               ? 0
               : error_set(error, "expected 'mount' or 'mount=all'");
}

static int check_delete(const char *value, struct error *error)
{
    return !*value || strcasecmp(value, "no") == 0 || strcasecmp(value, "all") == 0
               ? 0
               : error_set(error, "expected 'delete', 'delete=no' or 'delete=all'");
}

static int check_period(const char *value, struct error *error)
{
    double seconds;
    double if_minutes;
    if (!units_parse_duration(value, 1, &seconds) || !units_parse_duration(value, 60, &if_minutes))
        return error_set(error, "expected a time, such as 30s or 10m, not '%s'", value);
    if (if_minutes > seconds)
        return error_set(error, "'%s' needs a unit: %ss or %sm", value, value, value);
    return seconds < 1 ? error_set(error, "the shortest period is 1s") : 0;
}

static int check_digest(const char *value, struct error *error)
{
    if (strlen(value) != 64 || !text_made_of(value, DIGITS "abcdefABCDEF"))
        return error_set(error, "expected 64 hexadecimal digits");
    return 0;
}

static int check_connections(const char *value, struct error *error)
{
    unsigned connections;
    return settings_parse_connections(value, &connections, error);
}

const struct rule_option RULE_OPTIONS[OPTION_COUNT] = {
    [OPTION_TO] = {"to", "DEST", "where it lands", NULL, IN | OUT, TRAIT_PATTERNS},
    [OPTION_ENV] = {"env", "NAME", "export the local path as NAME", check_variable, IN | OUT, 0},
    [OPTION_OPTIONAL] = {"optional", NULL, "absence is fine", NULL, IN | OUT | COPY, 0},
    [OPTION_INCLUDE] = {"include", "GLOB", "move only what matches; repeatable", NULL,
                        IN | OUT | COPY, TRAIT_REPEATS | TRAIT_PATTERNS | TRAIT_GLOB},
    [OPTION_EXCLUDE] = {"exclude", "GLOB", "leave out what matches; repeatable", NULL,
                        IN | OUT | COPY, TRAIT_REPEATS | TRAIT_PATTERNS | TRAIT_GLOB},
    [OPTION_FILES] = {"files", "LIST", "move only the paths in this file, one on each line",
                      check_list, IN | OUT | COPY, TRAIT_PATTERNS},
    [OPTION_WHEN] = {"when", "success|failure|always", "when an output is due; default success",
                     check_when, OUT, 0},
    [OPTION_NO_CLOBBER] = {"no-clobber", NULL, "fail instead of replacing a file", NULL, OUT | COPY,
                           0},
    [OPTION_DELETE] = {"delete", "no|all",
                       "also remove what the script removed; all: whatever the rule did not send",
                       check_delete, OUT, TRAIT_VALUE_IS_OPTIONAL},
    [OPTION_EVERY] = {"every", "TIME",
                      "while the script runs, push it if when=always, else send it ahead unseen",
                      check_period, OUT, 0},
    [OPTION_SHA256] = {"sha256", "HEX", "the file must have this digest", check_digest, IN | COPY,
                       TRAIT_PATTERNS},
    [OPTION_CACHE] = {"cache", "immutable",
                      "share a read-only copy on the node; cache=immutable never checks it",
                      check_cache, IN | COPY, TRAIT_VALUE_IS_OPTIONAL},
    [OPTION_MOUNT] = {"mount", "all",
                      "fetch bytes when they are read; mount=all also in the background",
                      check_mount, IN, TRAIT_VALUE_IS_OPTIONAL},
    [OPTION_EXTRACT] = {"extract", NULL, "unpack a tar or zip as it arrives", NULL, IN | COPY, 0},
    [OPTION_SETUP] = {"setup", "PATH",
                      "with extract and cache: run this program of the archive once", NULL, IN, 0},
    [OPTION_PACK] = {"pack", NULL, "send a tree as the archive that the destination names", NULL,
                     OUT | COPY, 0},
    [OPTION_SPLIT] = {"split", NULL, "deal the files out over the nodes", NULL, IN, 0},
    [OPTION_ENDPOINT] = {"endpoint", "URL", "the store's server", settings_check_endpoint, ANY,
                         TRAIT_PATTERNS, SCHEME_HAS_ENDPOINT},
    [OPTION_PROFILE] = {"profile", "NAME", "the AWS profile", NULL, ANY, TRAIT_PATTERNS,
                        SCHEME_HAS_PROFILE},
    [OPTION_ANONYMOUS] = {"anonymous", NULL, "send no credentials", NULL, ANY, 0,
                          SCHEME_HAS_ANONYMOUS},
    [OPTION_CONNECTIONS] = {"connections", "N", "files or parts in flight; adapts by default",
                            check_connections, ANY, 0},
};

static int check_value(const struct rule_option *option, const char *value, struct error *error)
{
    if (option->check && option->check(value, error) < 0)
        return error_prefix(error, "%s=", option->key);
    return 0;
}

static int assign(struct rule *rule, size_t id, const char *value, struct error *error)
{
    const struct rule_option *option = &RULE_OPTIONS[id];
    if (!(option->kinds >> rule->kind & 1))
        return error_set(error, "'%s' is not an option of %s", option->key,
                         RULE_KIND_NAMES[rule->kind]);
    if (!option->placeholder && value)
        return error_set(error, "'%s' takes no value", option->key);
    if (option->placeholder && (!value || !*value) && !(option->traits & TRAIT_VALUE_IS_OPTIONAL))
        return error_set(error, "'%s' needs a value: %s=%s", option->key, option->key,
                         option->placeholder);
    if (rule->values[id].count > 0 && !(option->traits & TRAIT_REPEATS))
        return error_set(error, "'%s' is given twice", option->key);
    bool checked_later = value && (option->traits & TRAIT_PATTERNS) && pattern_varies(value);
    if (value && !checked_later && check_value(option, value, error) < 0)
        return -1;
    strings_add(&rule->values[id], value ? value : "");
    return 0;
}

const struct rule_option *rule_find_option(const char *key)
{
    for (size_t id = 0; id < OPTION_COUNT; id++)
        if (strcasecmp(key, RULE_OPTIONS[id].key) == 0)
            return &RULE_OPTIONS[id];
    return NULL;
}

int rule_set_option(struct rule *rule, const char *key, const char *value, struct error *error)
{
    const struct rule_option *option = rule_find_option(key);
    if (option)
        return assign(rule, (size_t)(option - RULE_OPTIONS), value, error);
    struct spelling spelling = {.typed = key};
    for (size_t id = 0; id < OPTION_COUNT; id++)
        spelling_offer(&spelling, RULE_OPTIONS[id].key);
    error_set(error, "unknown option '%s'", key);
    if (strcasecmp(key, "revision") == 0)
        return error_append(error, "; write hf://OWNER/NAME@REVISION");
    if (!value && strchr(key, '*') &&
        rule->values[OPTION_INCLUDE].count + rule->values[OPTION_EXCLUDE].count > 0)
        return error_append(error, "; repeat include= or exclude= for each glob");
    if (!spelling.nearest && !value)
        return error_append(error, "; give one path per rule, and write %%, for a comma in a name");
    return spelling_hint(&spelling, error);
}

const char *rule_option(const struct rule *rule, enum rule_option_id id)
{
    return rule->values[id].count > 0 ? rule->values[id].items[0] : NULL;
}

enum when rule_when(const struct rule *rule)
{
    const char *value = rule_option(rule, OPTION_WHEN);
    return value ? (enum when)find_when(value) : WHEN_SUCCESS;
}

double rule_period(const struct rule *rule)
{
    const char *value = rule_option(rule, OPTION_EVERY);
    double seconds;
    return value && units_parse_duration(value, 1, &seconds) ? seconds : 0;
}

enum deletion rule_deletion(const struct rule *rule)
{
    const char *value = rule_option(rule, OPTION_DELETE);
    if (!value || !*value)
        return value ? DELETE_REMOVED : DELETE_UNSTATED;
    return strcasecmp(value, "all") == 0 ? DELETE_ALL : DELETE_NO;
}

char *rule_describe_selection(const struct rule *rule)
{
    AUTO_FREE char *includes = strings_join(&rule->values[OPTION_INCLUDE], "\n");
    AUTO_FREE char *excludes = strings_join(&rule->values[OPTION_EXCLUDE], "\n");
    const char *list = rule_option(rule, OPTION_FILES);
    return text_format("%s\n+%s\n-%s%s%s", rule->path, includes, excludes, list ? "\n=" : "",
                       FIRST_OF(list, ""));
}

int rule_expand(const struct rule *rule, const struct pattern_values *values, struct rule *expanded,
                struct error *error)
{
    *expanded = (struct rule){.kind = rule->kind};
    expanded->path = pattern_expand(rule->path, values, rule->kind != RULE_DONE, error);
    if (!expanded->path)
        return -1;
    for (size_t id = 0; id < OPTION_COUNT; id++) {
        const struct rule_option *option = &RULE_OPTIONS[id];
        for (size_t i = 0; i < rule->values[id].count; i++) {
            const char *text = rule->values[id].items[i];
            char *value = option->traits & TRAIT_PATTERNS
                              ? pattern_expand(text, values, option->traits & TRAIT_GLOB, error)
                              : text_copy(text);
            if (!value)
                return -1;
            strings_take(&expanded->values[id], value);
            if (!values->placeholders && check_value(option, value, error) < 0)
                return -1;
        }
    }
    return 0;
}

int rule_blame(const struct rule *rule, struct error *error)
{
    struct location location = {0};
    struct error ignored;
    AUTO_FREE char *plain = glob_unescape(rule->path, strlen(rule->path));
    bool is_web = location_is_web(plain) && location_parse(plain, &location, &ignored) == 0;
    AUTO_FREE char *shown = is_web ? location_url(&location, location.path) : text_copy(rule->path);
    location_free(&location);
    return error_prefix(error, rule->kind == RULE_COPY ? "%s%s" : "--%s=%s",
                        rule->kind == RULE_COPY ? "" : RULE_KIND_NAMES[rule->kind],
                        location_is_web(plain) && !is_web ? "URL" : shown);
}

void rule_free(struct rule *rule)
{
    free(rule->path);
    free(rule->spool);
    free(rule->spool_name);
    for (size_t id = 0; id < OPTION_COUNT; id++)
        strings_free(&rule->values[id]);
    *rule = (struct rule){0};
}
