/* Site settings. One table drives parsing, --help and `sstage config`. */
#pragma once

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

#define MOST_CONNECTIONS 1024

enum setting_id {
    SETTING_SCRATCH,
    SETTING_HELPER,
    SETTING_ENV,
    SETTING_AUDIT,
    SETTING_MIN_FREE,
    SETTING_CACHE_SIZE,
    SETTING_KEEP,
    SETTING_RESCUE_TIMEOUT,
    SETTING_RESCUE_DIR,
    SETTING_ENDPOINT,
    SETTING_REGION,
    SETTING_RETRIES,
    SETTING_STALL_TIMEOUT,
    SETTING_CONNECTIONS,
    SETTING_MAX_CONNECTIONS,
    SETTING_MAX_BANDWIDTH,
    SETTING_SHARE,
    SETTING_ALLOW,
    SETTING_CONFIG,
    SETTING_VIA,
    SETTING_SPOOL,
    SETTING_COUNT,
};

enum setting_origin {
    ORIGIN_DEFAULT,
    ORIGIN_SITE,
    ORIGIN_COMMAND_LINE,
};

enum {
    AUDIT_IN_COMMENT = 1,
    AUDIT_IN_ADMIN_COMMENT = 2,
};

struct settings {
    char *text[SETTING_COUNT]; /* as typed; NULL if there is no value */
    enum setting_origin origin[SETTING_COUNT];

    struct strings stage_dir_aliases;
    unsigned audit;
    struct share min_free;
    struct share cache_size;
    bool cache_leaves_free; /* that much, instead of taking that much */
    double keep_seconds;
    double rescue_seconds;
    double stall_seconds;
    unsigned retries;
    unsigned connections;     /* 0: adapt */
    unsigned max_connections; /* 0: no limit, as for the next */
    uint64_t max_bandwidth;
    bool shares_inputs;
    struct strings allowed;
};

/* Where a setting acts. Each includes those before it. */
enum setting_reach {
    REACH_PLUGIN,
    REACH_SUBMIT,    /* also in `sstage submit` */
    REACH_JOBS,      /* also under `sstage run` */
    REACH_TRANSFERS, /* also in `sstage cp` */
};

struct setting {
    const char *key;
    const char *placeholder;
    const char *fallback;
    const char *help;
    enum setting_reach reach;
    int (*parse)(struct settings *settings, const char *value, struct error *error);
};

extern const struct setting SETTINGS[SETTING_COUNT];

void settings_init(struct settings *settings);
/* Applies one KEY=VALUE. */
int settings_apply(struct settings *settings, const char *assignment, enum setting_origin origin,
                   struct error *error);
/* Applies --KEY=VALUE for a command, which refuses a setting that would do nothing in it. */
int settings_apply_option(struct settings *settings, const char *option, enum setting_reach reach,
                          struct error *error);
/* Applies all the arguments of a plugstack.conf line that are good, and reports the first bad. */
int settings_apply_site(struct settings *settings, size_t count, char *const *arguments,
                        struct error *error);
/* Adds KEY=VALUE for each setting that came from `origin`. */
void settings_export(const struct settings *settings, enum setting_origin origin,
                     struct strings *assignments);
/* The partition of via=, or NULL. */
const char *settings_via(const struct settings *settings);
void settings_free(struct settings *settings);

/* Shared with the rule options of the same names. */
int settings_check_endpoint(const char *value, struct error *error);
int settings_parse_connections(const char *value, unsigned *connections, struct error *error);
