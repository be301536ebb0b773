#include "plan/route.h"

#include "common/path.h"
#include "plan/hub_name.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void drop_last_slashes(char *path)
{
    for (size_t length = strlen(path); length > 0 && path[length - 1] == '/';)
        path[--length] = '\0';
}

static int locate_outside(const char *text, const struct places *places, struct location *location,
                          struct error *error)
{
    if (location_parse(text, location, error) < 0)
        return -1;
    char *path = location->path;
    if (location->scheme == SCHEME_FILE)
        text_replace(&location->path, path_absolute(places->work_dir, path));
    else if (!location_can(location, SCHEME_KEEPS_URL))
        drop_last_slashes(path);
    return 0;
}

static int locate_inside(const char *text, const struct places *places, struct location *location,
                         struct error *error)
{
    if (*text == '/' || path_climbs(text) || location_scheme_length(text))
        return error_set(error, "'%s' is not inside $STAGE_DIR; write a relative path without '..'",
                         text);
    if (strlen(text) >= PATH_MAX)
        return error_set(error, "a path is longer than %d bytes", PATH_MAX - 1);
    location->path = path_absolute(places->stage_dir, text);
    return 0;
}

static int check_mount(const struct route *route, const struct places *places, struct error *error)
{
    static const enum rule_option_id EXCLUDED[] = {OPTION_EXTRACT, OPTION_SPLIT, OPTION_SHA256};
    if (!rule_option(route->rule, OPTION_MOUNT))
        return 0;
    for (size_t i = 0; i < COUNT_OF(EXCLUDED); i++)
        if (rule_option(route->rule, EXCLUDED[i]))
            return error_set(error,
                             "'mount' and '%s' exclude each other, since a mount fetches "
                             "only what is read",
                             RULE_OPTIONS[EXCLUDED[i]].key);
    if (text_equal(route->target.path, places->stage_dir) &&
        (route->selection.must_be_directory || !rule_option(route->rule, OPTION_TO)))
        return error_set(error, MOUNT_NEEDS_NAME);
    return 0;
}

static int route_input(struct route *route, const char *root, const struct places *places,
                       struct error *error)
{
    if (locate_outside(root, places, &route->source, error) < 0)
        return -1;
    const char *to = rule_option(route->rule, OPTION_TO);
    AUTO_FREE char *cleaned = path_clean(root);
    if (!to && (selection_is_glob(&route->selection) || rule_option(route->rule, OPTION_EXTRACT) ||
                !*cleaned))
        to = ".";
    AUTO_FREE char *name = location_name(&route->source);
    if (!to && !*name && !location_can(&route->source, SCHEME_LISTS))
        return error_set(error, "the URL names no file, and such a server cannot be listed; for "
                                "the page itself, say where it should land, with to=");
    if (!to && text_equal(name, ".."))
        return error_set(error,
                         "the source has no name of its own; say where it should land, with to=");
    return locate_inside(to ? to : name, places, &route->target, error) < 0
               ? -1
               : check_mount(route, places, error);
}

static int route_output(struct route *route, const char *root, const struct places *places,
                        struct error *error)
{
    if (locate_inside(root, places, &route->source, error) < 0)
        return -1;
    route->stage_dir = text_copy(places->stage_dir);
    const char *to = rule_option(route->rule, OPTION_TO);
    return locate_outside(to ? to : root, places, &route->target, error);
}

static int route_copy(struct route *route, const char *root, const struct places *places,
                      struct error *error)
{
    const char *to = rule_option(route->rule, OPTION_TO);
    if (locate_outside(root, places, &route->source, error) < 0 ||
        locate_outside(to ? to : "", places, &route->target, error) < 0)
        return -1;
    if (route->source.scheme != SCHEME_FILE && route->target.scheme != SCHEME_FILE)
        return error_set(error, "one side of a copy must be a file system path");
    return 0;
}

static int route_marker(struct route *route, const struct places *places, struct error *error)
{
    const char *marker = route->rule->path;
    if (locate_outside(marker, places, &route->target, error) < 0)
        return -1;
    if (text_ends(marker, "/") || !*route->target.path)
        return error_set(error, "the marker needs a file name");
    return 0;
}

enum archive_format route_archive_format(const struct route *route)
{
    static const struct {
        const char *ending;
        enum archive_format format;
    } ENDINGS[] = {{".tar", FORMAT_TAR},       {".tar.gz", FORMAT_TAR_GZIP},
                   {".tgz", FORMAT_TAR_GZIP},  {".tar.zst", FORMAT_TAR_ZSTD},
                   {".tzst", FORMAT_TAR_ZSTD}, {".tar.xz", FORMAT_TAR_XZ},
                   {".txz", FORMAT_TAR_XZ},    {".zip", FORMAT_ZIP}};
    const char *dot = route->target.path;
    for (; (dot = strchr(dot, '.')); dot++)
        for (size_t i = 0; i < COUNT_OF(ENDINGS); i++)
            if (strcasecmp(dot, ENDINGS[i].ending) == 0)
                return ENDINGS[i].format;
    return FORMAT_UNKNOWN;
}

static int check_archive(const struct route *route, struct error *error)
{
    const struct rule *rule = route->rule;
    bool extracts = rule_option(rule, OPTION_EXTRACT) != NULL;
    if (extracts && (route->target.scheme != SCHEME_FILE || rule_option(rule, OPTION_PACK)))
        return error_set(error, "'extract' unpacks into a directory");
    const char *setup = rule_option(rule, OPTION_SETUP);
    if (setup && !(extracts && rule_option(rule, OPTION_CACHE)))
        return error_set(error, "setup= needs 'extract' and 'cache'; without them, run the program "
                                "in the script");
    if (setup && (*setup == '/' || path_climbs(setup)))
        return error_set(error, "setup= names a program in the archive, such as bin/conda-unpack");
    if (rule_option(rule, OPTION_PACK) && rule_option(rule, OPTION_EVERY))
        return error_set(error, "'pack' and 'every' exclude each other, since an archive is made "
                                "in one go; call 'sstage push' when the tree is whole");
    if (rule_option(rule, OPTION_PACK) && route->source.scheme != SCHEME_FILE)
        return error_set(error, "'pack' reads a directory on a file system");
    if (rule_option(rule, OPTION_PACK) &&
        (rule_deletion(rule) == DELETE_REMOVED || rule_deletion(rule) == DELETE_ALL))
        return error_set(error, "'pack' and 'delete' exclude each other, since the archive is "
                                "replaced whole; leave 'delete' out");
    return 0;
}

int route_check_archive_name(const struct route *route, struct error *error)
{
    if (rule_option(route->rule, OPTION_PACK) &&
        (route->into_target || route_archive_format(route) == FORMAT_UNKNOWN))
        return error_set(
            error,
            "'pack' needs a destination that ends in .tar, .tar.gz, .tar.zst, .tar.xz or .zip");
    return 0;
}

static int check_sides(const struct route *route, struct error *error)
{
    if (check_archive(route, error) < 0)
        return -1;
    if (!location_can(&route->target, SCHEME_WRITES))
        return error_set(error, "%s can only be read from", location_store_noun(&route->target));
    if (!location_can(&route->source, SCHEME_LISTS) && selection_is_glob(&route->selection))
        return error_set(error,
                         "%s cannot be searched with a glob; put the whole URL in "
                         "the variable, or write \\? for the start of a query",
                         location_store_noun(&route->source));
    if (rule_option(route->rule, OPTION_CACHE) && route->target.scheme != SCHEME_FILE)
        return error_set(error, "'cache' is for what is fetched to this node");
    if (rule_option(route->rule, OPTION_SHA256) &&
        (route->target.scheme != SCHEME_FILE || route->selection.must_be_directory))
        return error_set(error, "sha256= checks a single file that is fetched");
    return 0;
}

static int check_list(const struct route *route, struct error *error)
{
    const struct rule *rule = route->rule;
    if (selection_is_glob(&route->selection))
        return error_set(error, "files= needs the directory that its paths start from, not a glob");
    if (location_can(&route->source, SCHEME_KEEPS_URL) && strchr(route->source.path, '?'))
        return error_set(error, "files= needs the URL of a directory, without a query");
    if (rule_option(rule, OPTION_MOUNT))
        return error_set(error, "'mount' and 'files' exclude each other; a mount fetches only what "
                                "is read, so leave 'files' out");
    if (rule_option(rule, OPTION_EXTRACT))
        return error_set(error, "'extract' and 'files' exclude each other; choose archives with a "
                                "glob, and their entries with include=");
    if (rule_deletion(rule) == DELETE_ALL)
        return error_set(error, "'delete=all' and 'files' exclude each other, since the rule "
                                "touches only what is listed");
    if (rule_deletion(rule) == DELETE_REMOVED && !rule_option(rule, OPTION_OPTIONAL))
        return error_set(error, "'delete' with 'files' needs 'optional', since a listed file that "
                                "the script removed is absent");
    return 0;
}

static int add_list(struct route *route, const struct places *places, struct error *error)
{
    enum rule_kind kind = route->rule->kind;
    const char *name = rule_option(route->rule, OPTION_FILES);
    if (!name)
        return 0;
    AUTO_FREE char *path =
        path_absolute(kind == RULE_OUT ? places->stage_dir : places->work_dir,
                      kind == RULE_COPY && text_equal(name, "-") ? LIST_ON_STANDARD_INPUT : name);
    route->selection.list = file_list_new(path, kind == RULE_OUT    ? LIST_MAY_CHANGE
                                                : kind == RULE_COPY ? LIST_FROM_PIPE
                                                                    : LIST_READ_ONCE);
    route->selection.must_be_directory = true;
    return check_list(route, error);
}

int route_read_list(const struct route *route, struct error *error)
{
    return route->selection.list ? file_list_read(route->selection.list, &route->source, error) : 0;
}

/* A list that cannot be read fails the transfer later. */
char *route_describe_selection(const struct route *route)
{
    char *text = rule_describe_selection(route->rule);
    if (route->selection.list && route_read_list(route, &(struct error){0}) == 0)
        text_replace(&text,
                     text_format("%s\n%" PRIx64, text, file_list_hash(route->selection.list)));
    return text;
}

int route_init(struct route *route, const struct rule *rule, const struct places *places,
               struct error *error)
{
    *route = (struct route){.rule = rule};
    if (rule->kind == RULE_DONE)
        return route_marker(route, places, error) < 0 ? -1 : check_sides(route, error);
    AUTO_FREE char *root = NULL;
    AUTO_FREE char *unused = NULL;
    const struct strings *filters[] = {&rule->values[OPTION_INCLUDE], &rule->values[OPTION_EXCLUDE],
                                       &(struct strings){0}};
    bool extracts = rule_option(rule, OPTION_EXTRACT) != NULL;
    if (selection_init(&route->selection, rule->path, filters[extracts ? 2 : 0],
                       filters[extracts ? 2 : 1], &root, error) < 0 ||
        (extracts &&
         selection_init(&route->entries, "", filters[0], filters[1], &unused, error) < 0))
        return -1;
    if (selection_is_glob(&route->selection) && *root &&
        location_scheme_length(root) == strlen(root))
        return error_set(error, "a bucket's name cannot be a glob");
    if (rule_option(rule, OPTION_FILES) && location_is_web(root))
        drop_last_slashes(root);
    int result = rule->kind == RULE_IN    ? route_input(route, root, places, error)
                 : rule->kind == RULE_OUT ? route_output(route, root, places, error)
                                          : route_copy(route, root, places, error);
    const char *to = rule_option(rule, OPTION_TO);
    route->into_target = result == 0 && ((to && text_ends(to, "/")) || !*route->target.path);
    route->selection.spares_kept =
        result == 0 && rule->kind != RULE_COPY && route_remote(route)->scheme == SCHEME_FILE;
    route->selection.must_be_directory &= location_can(&route->source, SCHEME_LISTS);
    return result < 0 || add_list(route, places, error) < 0 ? -1 : check_sides(route, error);
}

int route_refuse_idle_options(const struct route *route, struct error *error)
{
    const struct rule *rule = route->rule;
    if (rule_option(rule, OPTION_ANONYMOUS) && rule_option(rule, OPTION_PROFILE))
        return error_set(error, "'anonymous' and 'profile' exclude each other");
    const struct location *remote = route_remote(route);
    for (size_t id = 0; id < OPTION_COUNT; id++)
        if (!location_can(remote, RULE_OPTIONS[id].needs) && rule->values[id].count > 0)
            return error_set(error, "'%s' does nothing for %s", RULE_OPTIONS[id].key,
                             remote->scheme == SCHEME_FILE ? "a file system path"
                                                           : "this kind of store");
    return 0;
}

/* A variable may turn out to be a URL, and a copy's destination comes later. */
static bool remote_is_known(const struct rule *rule)
{
    const char *remote = rule->kind == RULE_OUT ? rule_option(rule, OPTION_TO) : rule->path;
    return rule->kind != RULE_COPY && (!remote || *remote != '$');
}

/* A variable may stand for the owner and the name at once, so a job checks those itself. */
static int check_repository(const struct rule *rule, const struct route *route, struct error *error)
{
    if (route->source.scheme != SCHEME_HUB || strchr(rule->path, '$'))
        return 0;
    struct hub_name name;
    int result = hub_name_parse(route->source.bucket, &name, error);
    hub_name_free(&name);
    return result;
}

int route_check(struct rule *rule, struct error *error)
{
    struct rule expanded;
    struct route route = {0};
    int result =
        rule_expand(rule, &(struct pattern_values){.placeholders = true}, &expanded, error);
    /* A variable that stands for the host may hold the path as well. */
    if (result == 0 && location_is_web(rule->path) &&
        rule->path[location_scheme_length(rule->path)] == '$' &&
        !strchr(rule->path + location_scheme_length(rule->path), '/'))
        text_replace(&expanded.path, text_format("%s/1", expanded.path));
    if (result == 0)
        result = route_init(&route, &expanded, &(struct places){"/stage", "/work-dir"}, error);
    if (result == 0)
        result = check_repository(rule, &route, error);
    if (result == 0 && remote_is_known(rule))
        result = route_refuse_idle_options(&route, error);
    const char *to = rule_option(rule, OPTION_TO);
    if (result == 0 && rule->kind != RULE_COPY && (!to || !strchr(path_name(to), '$')))
        result = route_check_archive_name(&route, error);
    rule->weight = selection_weight(&route.selection) + selection_weight(&route.entries);
    route_free(&route);
    rule_free(&expanded);
    return result;
}

char *route_file_target(const struct route *route)
{
    const struct location *target = &route->target;
    if (route->rule->kind == RULE_DONE)
        return text_copy(target->path);
    bool into = route->into_target;
    /* Without to=, a file returns to its own path even if a directory stands there now. */
    if (target->scheme == SCHEME_FILE && rule_option(route->rule, OPTION_TO))
        into = into || path_is_directory(target->path);
    AUTO_FREE char *name = into ? location_name(&route->source) : text_copy("");
    return path_join(target->path, name);
}

char *route_destination(const struct route *route, const char *path, bool is_directory)
{
    const char *name = path_below(route->source.path, path);
    if (!name)
        return NULL;
    if (rule_option(route->rule, OPTION_PACK))
        return !*name || selection_wants(&route->selection, name, is_directory)
                   ? text_copy(route->target.path)
                   : NULL;
    if (*name || is_directory)
        return selection_wants(&route->selection, name, is_directory)
                   ? path_join(route->target.path, name)
                   : NULL;
    if (route->selection.must_be_directory ||
        !selection_wants(&route->selection, path_name(path), false))
        return NULL;
    return route_file_target(route);
}

const struct location *route_remote(const struct route *route)
{
    bool reads_remote = route->rule->kind == RULE_IN || route->source.scheme != SCHEME_FILE;
    return reads_remote ? &route->source : &route->target;
}

static char *describe_side(const struct location *location, const struct places *places)
{
    const char *inside = location->scheme == SCHEME_FILE && places->stage_dir
                             ? path_below(places->stage_dir, location->path)
                             : NULL;
    if (inside)
        return text_copy(*inside ? inside : ".");
    return location_url(location, location->path);
}

char *route_final_url(const struct route *route, const char *path)
{
    const char *below = route->final_path ? path_below(route->target.path, path) : NULL;
    if (!below)
        return location_url(&route->target, path);
    return *below ? path_join(route->final_path, below) : text_copy(route->final_path);
}

char *route_describe(const struct route *route, const struct places *places)
{
    AUTO_FREE char *target =
        route->final_path ? text_copy(route->final_path) : describe_side(&route->target, places);
    if (route->rule->kind == RULE_DONE)
        return text_copy(target);
    AUTO_FREE char *source = describe_side(&route->source, places);
    if (selection_is_glob(&route->selection))
        text_replace(&source, text_copy(route->rule->path));
    return text_format("%s -> %s", source, target);
}

void route_mounts_free(struct route_mounts *mounts)
{
    strings_free(&mounts->points);
    strings_free(&mounts->originals);
}

void route_free(struct route *route)
{
    route_mounts_free(&route->mounts);
    location_free(&route->source);
    location_free(&route->target);
    selection_free(&route->selection);
    selection_free(&route->entries);
    free(route->final_path);
    free(route->stage_dir);
    *route = (struct route){0};
}
