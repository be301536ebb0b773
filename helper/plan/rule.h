/* One --stage-in, --stage-out or --stage-done, and the table of its options. */
#pragma once

#include "common/error.h"
#include "common/text.h"
#include "plan/pattern.h"

enum rule_kind {
    RULE_IN,
    RULE_OUT,
    RULE_DONE,
    RULE_COPY, /* the source of `sstage cp` */
    RULE_KIND_COUNT,
};

enum rule_option_id {
    OPTION_TO,
    OPTION_ENV,
    OPTION_OPTIONAL,
    OPTION_INCLUDE,
    OPTION_EXCLUDE,
    OPTION_FILES,
    OPTION_WHEN,
    OPTION_NO_CLOBBER,
    OPTION_DELETE,
    OPTION_EVERY,
    OPTION_CACHE,
    OPTION_MOUNT,
    OPTION_SPLIT,
    OPTION_EXTRACT,
    OPTION_SETUP,
    OPTION_PACK,
    OPTION_SHA256,
    OPTION_ENDPOINT,
    OPTION_PROFILE,
    OPTION_ANONYMOUS,
    OPTION_CONNECTIONS,
    OPTION_COUNT,
};

struct rule_option {
    const char *key;
    const char *placeholder; /* NULL: a flag */
    const char *help;
    int (*check)(const char *value, struct error *error);
    unsigned kinds; /* a bit for each rule_kind that takes it */
    unsigned traits;
    unsigned needs; /* what the scheme must be able to do, such as SCHEME_HAS_PROFILE */
};

enum {
    TRAIT_REPEATS = 1,
    TRAIT_PATTERNS = 2,
    TRAIT_GLOB = 4,
    TRAIT_VALUE_IS_OPTIONAL = 8,
};

extern const struct rule_option RULE_OPTIONS[OPTION_COUNT];
extern const char *const RULE_KIND_NAMES[RULE_KIND_COUNT];

struct rule {
    enum rule_kind kind;
    char *path;
    struct strings values[OPTION_COUNT]; /* a flag that is set holds "" */
    size_t weight;                       /* of its globs, once it has been checked */
    char *spool;                         /* these two are set as in spooled_rules.h */
    char *spool_name;
};

enum when {
    WHEN_SUCCESS,
    WHEN_FAILURE,
    WHEN_ALWAYS,
};

/* What becomes of a destination's files that the rule does not send. Journals store these numbers.
 */
enum deletion {
    DELETE_UNSTATED,
    DELETE_NO,
    DELETE_REMOVED, /* those that the job staged in or pushed, and the script then removed */
    DELETE_ALL,
};

const struct rule_option *rule_find_option(const char *key);
/* `value` is NULL for a flag. */
int rule_set_option(struct rule *rule, const char *key, const char *value, struct error *error);
/* The option's value, or NULL. */
const char *rule_option(const struct rule *rule, enum rule_option_id id);
enum when rule_when(const struct rule *rule);
/* Of every=, in seconds; 0 without it. */
double rule_period(const struct rule *rule);
enum deletion rule_deletion(const struct rule *rule);
/* Its path, filters and the name of its list, as one text. */
char *rule_describe_selection(const struct rule *rule);
/* The result has no patterns left. Its path and filters are still globs. */
int rule_expand(const struct rule *rule, const struct pattern_values *values, struct rule *expanded,
                struct error *error);
/* Puts the rule's name and path before the error, less what could be a secret. Returns -1. */
int rule_blame(const struct rule *rule, struct error *error);
void rule_free(struct rule *rule);
