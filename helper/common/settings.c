#include "common/settings.h"

#include "common/path.h"
#include "common/spelling.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MOST_RETRIES 100
#define LEAST_BANDWIDTH (64 * KIB)

static int parse_count(const char *value, unsigned least, unsigned most, unsigned *count,
                       struct error *error)
{
    uint64_t number;
    if (!text_to_number(value, &number) || number < least || number > most)
        return error_set(error, "expected a whole number from %u to %u", least, most);
    *count = (unsigned)number;
    return 0;
}

int settings_parse_connections(const char *value, unsigned *connections, struct error *error)
{
    return parse_count(value, 1, MOST_CONNECTIONS, connections, error);
}

int settings_check_endpoint(const char *value, struct error *error)
{
    const char *host = strstr(value, "://");
    if (!host || !(text_starts(value, "https://") || text_starts(value, "http://")) || !host[3] ||
        host[3] == '/')
        return error_set(error, "expected a URL such as https://s3.example.org");
    if (!text_made_of(value, ALPHANUMERICS "-._~:/[]"))
        return error_set(error, "an endpoint holds only a host, a port and a plain path; "
                                "credentials belong in the environment or a profile");
    return 0;
}

static int parse_path(struct settings *settings, const char *value, struct error *error)
{
    (void)settings;
    if (*value != '/' || path_climbs(value))
        return error_set(error, "expected an absolute path without '..'");
    return 0;
}

static int parse_aliases(struct settings *settings, const char *value, struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    strings_split(&names, value, ",");
    for (size_t i = 0; i < names.count; i++)
        if (!text_is_variable_name(names.items[i]))
            return error_set(error, "expected variable names, separated by commas");
    strings_split(&settings->stage_dir_aliases, value, ",");
    return 0;
}

static int parse_audit(struct settings *settings, const char *value, struct error *error)
{
    static const char *const CHOICES[] = {
        [0] = "none",
        [AUDIT_IN_COMMENT] = "comment",
        [AUDIT_IN_ADMIN_COMMENT] = "admin",
        [AUDIT_IN_COMMENT | AUDIT_IN_ADMIN_COMMENT] = "both",
    };
    for (unsigned i = 0; i < COUNT_OF(CHOICES); i++)
        if (strcasecmp(value, CHOICES[i]) == 0) {
            settings->audit = i;
            return 0;
        }
    return error_set(error, "expected comment, admin, both or none");
}

static int parse_min_free(struct settings *settings, const char *value, struct error *error)
{
    struct share share;
    if (!units_parse_share(value, &share))
        return error_set(error, "expected a size such as 20G or a percentage such as 5%%");
    settings->min_free = share;
    return 0;
}

static int parse_cache_size(struct settings *settings, const char *value, struct error *error)
{
    struct share share;
    if (!units_parse_share(value + (*value == '-'), &share))
        return error_set(error,
                         "expected a size such as 200G or 40%%, or -40G to leave that much free");
    settings->cache_size = share;
    settings->cache_leaves_free = *value == '-';
    return 0;
}

static int parse_time(const char *value, double bare_unit, double *seconds, struct error *error)
{
    double parsed;
    if (!units_parse_duration(value, bare_unit, &parsed) || parsed <= 0)
        return error_set(error, "expected a time with its unit, such as 90s, 5m or 1-12:00:00");
    *seconds = parsed;
    return 0;
}

/* "keep=72" could be hours or minutes, and a wrong guess deletes data: a unit is required. */
static int parse_keep(struct settings *settings, const char *value, struct error *error)
{
    return parse_time(value, 0, &settings->keep_seconds, error);
}

static int parse_rescue_timeout(struct settings *settings, const char *value, struct error *error)
{
    return parse_time(value, 1, &settings->rescue_seconds, error);
}

static int parse_stall_timeout(struct settings *settings, const char *value, struct error *error)
{
    return parse_time(value, 1, &settings->stall_seconds, error);
}

static int parse_endpoint(struct settings *settings, const char *value, struct error *error)
{
    (void)settings;
    return settings_check_endpoint(value, error);
}

static int parse_region(struct settings *settings, const char *value, struct error *error)
{
    (void)settings;
    if (!text_made_of(value, ALPHANUMERICS "-_"))
        return error_set(error, "expected a region such as eu-west-1");
    return 0;
}

static int parse_retries(struct settings *settings, const char *value, struct error *error)
{
    return parse_count(value, 0, MOST_RETRIES, &settings->retries, error);
}

static int parse_connections(struct settings *settings, const char *value, struct error *error)
{
    return settings_parse_connections(value, &settings->connections, error);
}

static int parse_max_connections(struct settings *settings, const char *value, struct error *error)
{
    return settings_parse_connections(value, &settings->max_connections, error);
}

static int parse_max_bandwidth(struct settings *settings, const char *value, struct error *error)
{
    AUTO_FREE char *size = text_slice(value, strlen(value) - (text_ends(value, "/s") ? 2 : 0));
    uint64_t bytes;
    if (!units_parse_size(size, &bytes) || bytes < LEAST_BANDWIDTH)
        return error_set(error, "expected bytes per second, such as 200M, and at least 64K");
    settings->max_bandwidth = bytes;
    return 0;
}

static int parse_share(struct settings *settings, const char *value, struct error *error)
{
    if (strcasecmp(value, "yes") != 0 && strcasecmp(value, "no") != 0)
        return error_set(error, "expected yes or no");
    settings->shares_inputs = strcasecmp(value, "yes") == 0;
    return 0;
}

static int parse_via(struct settings *settings, const char *value, struct error *error)
{
    (void)settings;
    return text_made_of(value, ALPHANUMERICS "-_.,+")
               ? 0
               : error_set(error, "expected a partition, or none");
}

static int parse_spool(struct settings *settings, const char *value, struct error *error)
{
    (void)settings;
    return *value ? 0 : error_set(error, "expected a directory");
}

static int parse_allow(struct settings *settings, const char *value, struct error *error)
{
    size_t first = settings->allowed.count;
    strings_split(&settings->allowed, value, ",");
    for (size_t i = first; i < settings->allowed.count; i++) {
        char *prefix = settings->allowed.items[i];
        if (!strstr(prefix, "://"))
            return error_set(error, "expected URL prefixes, separated by commas");
        while (text_ends(prefix, "/") && !text_ends(prefix, "://"))
            prefix[strlen(prefix) - 1] = '\0';
    }
    return first < settings->allowed.count ? 0 : error_set(error, "expected a URL prefix");
}

const struct setting SETTINGS[SETTING_COUNT] = {
    [SETTING_SCRATCH] = {"scratch", "DIR", "/var/spool/slurm-stage",
                         "where job directories and kept outputs live", REACH_JOBS, parse_path},
    [SETTING_HELPER] = {"helper", "PATH", SSTAGE_PATH, "the sstage program", REACH_PLUGIN,
                        parse_path},
    [SETTING_ENV] = {"env", "NAMES", NULL, "more names for $STAGE_DIR", REACH_JOBS, parse_aliases},
    [SETTING_AUDIT] = {"audit", "WHERE", "both", "which comments get the audit token", REACH_PLUGIN,
                       parse_audit},
    [SETTING_MIN_FREE] = {"min-free", "SIZE", "5%", "space that stage-in leaves free", REACH_JOBS,
                          parse_min_free},
    [SETTING_CACHE_SIZE] = {"cache-size", "SIZE", "50%",
                            "bound on idle cache; -SIZE leaves that much free", REACH_JOBS,
                            parse_cache_size},
    [SETTING_KEEP] = {"keep", "TIME", "72h", "how long undelivered outputs stay", REACH_PLUGIN,
                      parse_keep},
    [SETTING_RESCUE_TIMEOUT] = {"rescue-timeout", "TIME", "5m", "deadline for the whole epilog",
                                REACH_PLUGIN, parse_rescue_timeout},
    [SETTING_RESCUE_DIR] = {"rescue-dir", "DIR", NULL, "shared directory for kept outputs",
                            REACH_PLUGIN, parse_path},
    [SETTING_ENDPOINT] = {"endpoint", "URL", NULL, "S3 server, if not AWS", REACH_TRANSFERS,
                          parse_endpoint},
    [SETTING_REGION] = {"region", "NAME", NULL, "S3 region to try first", REACH_TRANSFERS,
                        parse_region},
    [SETTING_RETRIES] = {"retries", "N", "10", "further tries of a failed request", REACH_TRANSFERS,
                         parse_retries},
    [SETTING_STALL_TIMEOUT] = {"stall-timeout", "TIME", "30s",
                               "silence after which a request is retried", REACH_TRANSFERS,
                               parse_stall_timeout},
    [SETTING_CONNECTIONS] = {"connections", "N", NULL,
                             "files or parts in flight per store; adapts if unset", REACH_TRANSFERS,
                             parse_connections},
    [SETTING_MAX_CONNECTIONS] = {"max-connections", "N", NULL, "most requests at once, per process",
                                 REACH_TRANSFERS, parse_max_connections},
    [SETTING_MAX_BANDWIDTH] = {"max-bandwidth", "SIZE", NULL, "most bytes per second, per process",
                               REACH_TRANSFERS, parse_max_bandwidth},
    [SETTING_SHARE] = {"share", "yes|no", "yes", "whether a job's nodes pass inputs to one another",
                       REACH_JOBS, parse_share},
    [SETTING_ALLOW] = {"allow", "PREFIXES", NULL, "the only URLs that may be reached",
                       REACH_TRANSFERS, parse_allow},
    [SETTING_CONFIG] = {"config", "FILE", NULL,
                        "the site's stage.yaml, if not beside plugstack.conf", REACH_TRANSFERS,
                        parse_path},
    [SETTING_VIA] = {"via", "PARTITION", NULL,
                     "run transfers to and from stores as jobs there; none turns that off",
                     REACH_SUBMIT, parse_via},
    [SETTING_SPOOL] = {"spool", "DIR", NULL,
                       "shared directory where their data waits, if not the working directory",
                       REACH_SUBMIT, parse_spool},
};

static int assign(struct settings *settings, size_t id, const char *value,
                  enum setting_origin origin, struct error *error)
{
    /* allow= trusts the servers that the site's stage.yaml names. */
    size_t rail = id == SETTING_CONFIG ? SETTING_ALLOW : id;
    bool is_guard_rail = rail == SETTING_MAX_CONNECTIONS || rail == SETTING_MAX_BANDWIDTH ||
                         rail == SETTING_SHARE || rail == SETTING_ALLOW;
    if (is_guard_rail && origin == ORIGIN_COMMAND_LINE && settings->origin[rail] == ORIGIN_SITE)
        return error_set(error, "--%s: the site has set %s=, and no option changes it",
                         SETTINGS[id].key, SETTINGS[rail].key);
    if (SETTINGS[id].parse(settings, value, error) < 0)
        return id == SETTING_ENDPOINT ? error_prefix(error, "endpoint=")
                                      : error_prefix(error, "%s=%s", SETTINGS[id].key, value);
    char *shown = id == SETTING_ENV     ? strings_join(&settings->stage_dir_aliases, ",")
                  : id == SETTING_ALLOW ? strings_join(&settings->allowed, ",")
                                        : text_copy(value);
    text_replace(&settings->text[id], shown);
    settings->origin[id] = origin;
    return 0;
}

void settings_init(struct settings *settings)
{
    struct error unused;
    *settings = (struct settings){0};
    for (size_t id = 0; id < SETTING_COUNT; id++)
        if (SETTINGS[id].fallback)
            assign(settings, id, SETTINGS[id].fallback, ORIGIN_DEFAULT, &unused);
}

int settings_apply(struct settings *settings, const char *assignment, enum setting_origin origin,
                   struct error *error)
{
    AUTO_FREE char *key = text_slice(assignment, strcspn(assignment, "="));
    const char *value = assignment + strlen(key);
    struct spelling spelling = {.typed = key};
    for (size_t id = 0; id < SETTING_COUNT; id++) {
        spelling_offer(&spelling, SETTINGS[id].key);
        if (strcasecmp(key, SETTINGS[id].key) != 0)
            continue;
        if (!*value || !value[1])
            return error_set(error, "%s needs a value: %s=%s", key, key, SETTINGS[id].placeholder);
        return assign(settings, id, value + 1, origin, error);
    }
    error_set(error, "unknown setting '%s'", key);
    return spelling_hint(&spelling, error);
}

int settings_apply_option(struct settings *settings, const char *option, enum setting_reach reach,
                          struct error *error)
{
    if (settings_apply(settings, option + strlen("--"), ORIGIN_COMMAND_LINE, error) < 0)
        return -1;
    for (size_t id = 0; id < SETTING_COUNT; id++)
        if (settings->origin[id] == ORIGIN_COMMAND_LINE && SETTINGS[id].reach < reach)
            return error_set(error, "--%s does nothing for this command", SETTINGS[id].key);
    return 0;
}

/* Slurm splits the line at blanks, which parts "min-free=40 GB". */
static bool is_detached_unit(const char *word)
{
    AUTO_FREE char *amount = text_format("1%s", word);
    struct share share;
    double seconds;
    return !strchr(DIGITS ".", *word) &&
           (units_parse_share(amount, &share) || units_parse_duration(amount, 0, &seconds));
}

int settings_apply_site(struct settings *settings, size_t count, char *const *arguments,
                        struct error *error)
{
    struct error later;
    int result = 0;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *assignment = text_copy(arguments[i]);
        if (i + 1 < count && is_detached_unit(arguments[i + 1]))
            text_replace(&assignment, text_format("%s %s", assignment, arguments[++i]));
        const char *trimmed = text_trim(assignment);
        if (*trimmed && settings_apply(settings, trimmed, ORIGIN_SITE, result ? &later : error) < 0)
            result = -1;
    }
    return result < 0 ? error_prefix(error, "plugstack.conf") : 0;
}

void settings_export(const struct settings *settings, enum setting_origin origin,
                     struct strings *assignments)
{
    for (size_t id = 0; id < SETTING_COUNT; id++)
        if (settings->text[id] && settings->origin[id] == origin)
            strings_take(assignments, text_format("%s=%s", SETTINGS[id].key, settings->text[id]));
}

const char *settings_via(const struct settings *settings)
{
    return text_equal(settings->text[SETTING_VIA], "none") ? NULL : settings->text[SETTING_VIA];
}

void settings_free(struct settings *settings)
{
    for (size_t id = 0; id < SETTING_COUNT; id++)
        free(settings->text[id]);
    strings_free(&settings->stage_dir_aliases);
    strings_free(&settings->allowed);
    *settings = (struct settings){0};
}
