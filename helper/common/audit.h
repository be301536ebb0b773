/* The audit token: stage{in=ok,...}, and its place in a job's comment. */
#pragma once

#include "common/text.h"

/* Slurm's limit on a comment. */
#define AUDIT_COMMENT_LIMIT 1024

/* A running job's token is brought up to date at least this often, in seconds. */
#define AUDIT_LONGEST_INTERVAL 300.0

/* In place of the nodes that keep outputs, once those have moved. */
#define AUDIT_IN_RESCUE_DIR "rescue-dir"
#define AUDIT_IN_WORK_DIR "work-dir"

/* Journals store these numbers. */
enum audit_state {
    AUDIT_NONE,
    AUDIT_RUNNING,
    AUDIT_OK,
    AUDIT_FAILED,
    AUDIT_SKIPPED,
    AUDIT_KEPT,
    AUDIT_RESCUED,
    AUDIT_REQUEUED,
};

struct audit_phase {
    enum audit_state state;
    uint64_t files;
    uint64_t bytes;
    double seconds;
    uint64_t untimed_bytes; /* those of `bytes` that moved outside `seconds` */
};

/* Of the transfers that are under way. */
struct audit_progress {
    uint64_t files;
    uint64_t files_found;
    uint64_t bytes;
    uint64_t bytes_found;
};

struct audit_push {
    enum audit_state state; /* of the latest */
    uint64_t last_success;  /* seconds since the epoch; 0 if there was none */
};

struct audit {
    struct audit_phase in;
    struct audit_phase out;
    uint64_t cache_hits;
    uint64_t cache_bytes;
    struct audit_progress progress;
    struct audit_push push;
    const char *kept; /* the nodes that hold undelivered outputs */
    struct strings from;
    struct strings to;
};

char *audit_format(const struct audit *audit);
/* Whether `text` is one token and nothing else. */
bool audit_is_token(const char *text);
/*
 * `comment` with `token` in place of its old one, or appended. The token gives up its last fields
 * until the whole fits; NULL if none fit.
 */
char *audit_merge(const char *comment, const char *token);
/* The value of `key` in the token that `comment` holds, or NULL. */
char *audit_field(const char *comment, const char *key);
/* That token itself, or NULL. */
char *audit_find(const char *comment);
