/* The path rules: what an expanded rule reads, and where each file of it lands. */
#pragma once

#include "plan/location.h"
#include "plan/rule.h"
#include "plan/selection.h"

/* Absolute paths. */
struct places {
    const char *stage_dir;
    const char *work_dir;
};

#define MOUNT_NEEDS_NAME "'mount' cannot cover all of $STAGE_DIR; name a directory with to="

struct route_mounts {
    struct strings points;    /* relative to $STAGE_DIR */
    struct strings originals; /* the path of each one's source, or "" for a store */
};

/* File system paths in a route are absolute, and no path ends in a slash. */
struct route {
    const struct rule *rule;
    struct location source; /* the single file, or the root of the selection */
    struct selection selection;
    struct selection entries;   /* with extract, the filters apply to the archive's entries */
    struct location target;     /* where a directory's contents land */
    bool into_target;           /* a single file lands inside the target, not at it */
    char *final_path;           /* where an output goes later, if its target is in the spool */
    char *stage_dir;            /* of an output: no link that it sends may lead there */
    struct route_mounts mounts; /* of an output: all that the job has */
};

enum archive_format {
    FORMAT_UNKNOWN,
    FORMAT_TAR,
    FORMAT_TAR_GZIP,
    FORMAT_TAR_ZSTD,
    FORMAT_TAR_XZ,
    FORMAT_ZIP,
};

/* What the name of the route's target stands for. */
enum archive_format route_archive_format(const struct route *route);
/* `rule` must outlive the route. A marker's route has a target only. */
int route_init(struct route *route, const struct rule *rule, const struct places *places,
               struct error *error);
/* Reads the list of files=, if there is one: an output's each time, and any other once. */
int route_read_list(const struct route *route, struct error *error);
/* rule_describe_selection(), and what its list holds. */
char *route_describe_selection(const struct route *route);
/* Refuses a rule, still unexpanded, for which no job could find a route. Sets its weight. */
int route_check(struct rule *rule, struct error *error);
/* Apart from the rest, since a variable may hold the name's end. */
int route_check_archive_name(const struct route *route, struct error *error);
/* Refuses options for a store on a route that has none. */
int route_refuse_idle_options(const struct route *route, struct error *error);
/* The path or key at which the source lands if it is a single file. */
char *route_file_target(const struct route *route);
/* The path or key to which the route sends a local file or directory; NULL if it does not. */
char *route_destination(const struct route *route, const char *path, bool is_directory);
/* The side of the route that is not in $STAGE_DIR; for a copy, the side that is a store. */
const struct location *route_remote(const struct route *route);
/* The URL of `path`, at or below the target. If that is in the spool, where it goes from there. */
char *route_final_url(const struct route *route, const char *path);
/* "SOURCE -> TARGET", for the log. */
char *route_describe(const struct route *route, const struct places *places);
void route_mounts_free(struct route_mounts *mounts);
void route_free(struct route *route);
