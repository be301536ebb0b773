#include "plan/checks/rule_clashes.h"

#include "common/path.h"
#include "plan/checks/output_shape.h"
#include "plan/checks/prediction.h"

#include <stdlib.h>
#include <string.h>

#define MOST_WARNINGS 5

struct placed_file {
    const struct route *route;
    char *path;
    char *key; /* the same path is another file on another server */
    size_t order;
    enum when when;
    bool is_certain; /* that there will be one file */
    bool may_land_inside;
};

static void add_landing(struct placed_file **landings, size_t *count,
                        const struct clash_candidate *candidate)
{
    const struct route *route = candidate->route;
    if (route->rule->kind != RULE_OUT)
        return;
    enum shape shape = candidate->is_file ? SHAPE_FILE : shape_of_route(route);
    if (shape == SHAPE_TREE)
        return;
    bool may_land_inside = shape_may_land_inside(route);
    bool lands_inside = may_land_inside && path_is_directory(route->target.path);
    char *path = lands_inside ? route_file_target(route) : shape_file_target(route);
    AUTO_FREE char *url = location_url(&route->target, path);
    struct placed_file landing = {
        route,
        path,
        text_format("%s %s", FIRST_OF(rule_option(route->rule, OPTION_ENDPOINT), ""), url),
        *count,
        rule_when(route->rule),
        shape == SHAPE_FILE && !rule_option(route->rule, OPTION_OPTIONAL),
        may_land_inside && !lands_inside};
    *ARRAY_APPEND(*landings, *count) = landing;
}

static int by_key(const void *left, const void *right)
{
    const struct placed_file *a = left;
    const struct placed_file *b = right;
    int order = strcmp(a->key, b->key);
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

static bool can_clash(const struct placed_file *a, const struct placed_file *b)
{
    return (a->when == b->when || a->when == WHEN_ALWAYS || b->when == WHEN_ALWAYS) &&
           !text_equal(a->route->source.path, b->route->source.path);
}

static bool have_one_name(const struct placed_file *a, const struct placed_file *b)
{
    return text_equal(path_name(a->route->source.path), path_name(b->route->source.path));
}

static bool must_clash(const struct placed_file *a, const struct placed_file *b)
{
    return a->is_certain && b->is_certain && a->may_land_inside == b->may_land_inside &&
           (!a->may_land_inside || have_one_name(a, b)) && can_clash(a, b);
}

static int describe(const struct placed_file *a, const struct placed_file *b, const char *verb,
                    struct error *error)
{
    static const struct location LOCAL = {SCHEME_FILE};
    AUTO_FREE char *first = prediction_show(&LOCAL, a->route->rule->path);
    AUTO_FREE char *second = prediction_show(&LOCAL, b->route->rule->path);
    AUTO_FREE char *url = prediction_show(&a->route->target, a->path);
    bool is_packed =
        rule_option(a->route->rule, OPTION_PACK) || rule_option(b->route->rule, OPTION_PACK);
    return error_set(error, "--stage-out=%s and --stage-out=%s %s both write the file %s; %s",
                     first, second, verb, url,
                     is_packed || have_one_name(a, b)
                         ? "give each a to= of its own"
                         : "end to= with / to put them in a directory");
}

/* Optional rules with one destination are often meant as alternatives, so they get no warning. */
static bool may_clash(const struct placed_file *a, const struct placed_file *b)
{
    return !(rule_option(a->route->rule, OPTION_OPTIONAL) &&
             rule_option(b->route->rule, OPTION_OPTIONAL)) &&
           can_clash(a, b);
}

static int check_group(const struct placed_file *group, size_t count, struct strings *warnings,
                       struct error *error)
{
    bool warns = warnings->count < MOST_WARNINGS;
    for (size_t later = 1; later < count; later++)
        for (size_t i = 0; i < later; i++) {
            if (must_clash(&group[i], &group[later]))
                return describe(&group[i], &group[later], "would", error);
            if (warns && may_clash(&group[i], &group[later])) {
                describe(&group[i], &group[later], "may", error);
                strings_take(warnings, text_format("warning: %s", error->text));
                warns = false;
            }
        }
    return 0;
}

int rule_clashes_check(const struct clash_candidate *candidates, size_t count,
                       struct strings *warnings, struct error *error)
{
    AUTO_FREE struct placed_file *landings = NULL;
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        add_landing(&landings, &found, &candidates[i]);
    if (!landings)
        return 0;
    qsort(landings, found, sizeof(*landings), by_key);
    int result = 0;
    for (size_t start = 0, end = 0; result == 0 && start < found; start = end) {
        while (end < found && text_equal(landings[end].key, landings[start].key))
            end++;
        result = check_group(landings + start, end - start, warnings, error);
    }
    for (size_t i = 0; i < found; i++) {
        free(landings[i].path);
        free(landings[i].key);
    }
    return result;
}
