#include "plan/checks/task_clashes.h"

#include "common/path.h"
#include "plan/checks/first_writers.h"
#include "plan/checks/output_shape.h"

#include <string.h>
#include <sys/param.h>

/* Past this many rows times rules, only markers and delete=all are compared. */
#define MOST_ROUTES 2000000

struct comparison {
    const struct forecast *forecast;
    const struct array *array;
    struct overlap *overlap;
    struct owners files;
    struct owners directories;
    struct owners cleared; /* by delete=all */
    bool is_too_large;
};

typedef int visitor(struct comparison *comparison, const struct prospect *prospect,
                    struct owner visited, struct error *error);

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return text_hash(text, strlen(text), seed);
}

/* The same path is another file on another server. */
static uint64_t key_of(const struct route *route, const char *path)
{
    uint64_t server =
        hash_text(FIRST_OF(rule_option(route->rule, OPTION_ENDPOINT), ""), route->target.scheme);
    return hash_text(path, hash_text(FIRST_OF(route->target.bucket, ""), server));
}

static bool has_started(const struct comparison *comparison)
{
    return comparison->forecast->outlook.values != NULL;
}

static int name_tasks(const struct comparison *comparison, struct owner a, struct owner b,
                      struct error *error)
{
    const struct forecast *forecast = comparison->forecast;
    const struct sheet *sheet = &forecast->table.sheet;
    size_t first = MIN(a.task, b.task) + forecast->plan->tasks.offset;
    size_t second = MAX(a.task, b.task) + forecast->plan->tasks.offset;
    if (!forecast->plan->tasks.path || first == 0 || second > sheet->row_count)
        return error_set(error, "the tasks of the array");
    return error_set(error, "rows %zu and %zu of %s (lines %zu and %zu)", first, second,
                     forecast->plan->tasks.path, sheet->rows[sheet->first_data + first - 1].line,
                     sheet->rows[sheet->first_data + second - 1].line);
}

static int claim_file(struct comparison *comparison, const struct prospect *prospect,
                      struct owner visited, struct error *error)
{
    const struct route *route = &prospect->route;
    const struct rule *rule = route->rule;
    bool is_marker = rule->kind == RULE_DONE;
    bool is_file = prospect->origin->declared ? shape_of_route(route) == SHAPE_FILE
                                              : !route->selection.must_be_directory;
    if (!comparison->forecast->plan->tasks.path || !comparison->array->is_exact || !is_file ||
        prospect->is_vague || prospect->depends_on_node || rule_option(rule, OPTION_OPTIONAL) ||
        rule_when(rule) == WHEN_FAILURE || (has_started(comparison) && !is_marker))
        return 0;
    AUTO_FREE char *path = shape_file_target(route);
    const char *name = is_marker ? "" : path_name(route->source.path);
    visited.key = key_of(route, path);
    /* If to= turns out to be a directory, only files of one name meet. */
    if (!text_equal(name, path_name(path)) && shape_may_land_inside(route))
        visited.key = hash_text(name, visited.key);
    struct owner first = owners_claim(&comparison->files, visited);
    if (first.task == visited.task ||
        (has_started(comparison) && first.task != comparison->array->tasks[0]))
        return 0;
    AUTO_FREE char *url = forecast_show(&route->target, path);
    name_tasks(comparison, first, visited, error);
    error_append(error, " would both write %s%s; %s", is_marker ? "the marker " : "", url,
                 prospect->origin->declared
                     ? "correct the sheet, or put a column that differs or $STAGE_ROW in the name"
                     : "give each row its own");
    return forecast_blame(comparison->forecast, visited.rule, error);
}

/* A task that has started answers only for its own rule. */
static int refuse_shared(const struct comparison *comparison, struct owner clearer,
                         struct owner other, const struct route *route, const char *path,
                         struct error *error)
{
    if (clearer.task == other.task ||
        (has_started(comparison) && clearer.task != comparison->array->tasks[0]))
        return 0;
    AUTO_FREE char *url = forecast_show(&route->target, path);
    name_tasks(comparison, clearer, other, error);
    error_append(error,
                 " share %s, so delete=all would remove another task's files; put %%a%s in to=, "
                 "or use plain 'delete'",
                 url, comparison->forecast->plan->tasks.path ? " or a column that differs" : "");
    return forecast_blame(comparison->forecast, clearer.rule, error);
}

static int claim(struct comparison *comparison, const struct prospect *prospect,
                 struct owner visited, struct error *error)
{
    const struct route *route = &prospect->route;
    comparison->overlap->is_complete &= !prospect->is_vague;
    if (claim_file(comparison, prospect, visited, error) < 0)
        return -1;
    if (route->rule->kind == RULE_DONE)
        return 0;
    visited.key = key_of(route, route->target.path);
    if (owners_claim(&comparison->directories, visited).task != visited.task)
        comparison->overlap->shares_directories = true;
    if (rule_deletion(route->rule) != DELETE_ALL || prospect->is_vague)
        return 0;
    return refuse_shared(comparison, owners_claim(&comparison->cleared, visited), visited, route,
                         route->target.path, error);
}

/* One task's destination may also lie inside another's. */
static int look_above(struct comparison *comparison, const struct prospect *prospect,
                      struct owner visited, struct error *error)
{
    const struct route *route = &prospect->route;
    AUTO_FREE char *path = text_copy(route->target.path);
    for (;; text_replace(&path, path_parent(path))) {
        uint64_t key = key_of(route, path);
        const struct owner *writer = owners_find(&comparison->directories, key);
        const struct owner *clearer = owners_find(&comparison->cleared, key);
        if (writer && writer->task != visited.task && route->rule->kind == RULE_OUT)
            comparison->overlap->shares_directories = true;
        if (clearer && !prospect->is_vague &&
            refuse_shared(comparison, *clearer, visited, route, path, error) < 0)
            return -1;
        if (!*path || text_equal(path, "/"))
            return 0;
    }
}

/* A rule that reads no row is the same for all tasks or for none, which two of them show. */
static size_t count_tasks(const struct comparison *comparison, const struct forecast_rule *rule)
{
    bool is_vital =
        rule->kind == RULE_DONE || (rule->declared && rule_deletion(rule->declared) == DELETE_ALL);
    if (rule->kind == RULE_IN)
        return 0;
    return rule->reads_row && (is_vital || !comparison->is_too_large) ? comparison->array->count
                                                                      : 2;
}

static int visit_task(struct comparison *comparison, size_t rule, size_t index, visitor *visit,
                      struct error *error)
{
    uint64_t task = comparison->array->tasks[index];
    struct prospect prospect;
    int result = forecast_route(comparison->forecast, rule, task, &prospect)
                     ? visit(comparison, &prospect,
                             (struct owner){.task = (uint32_t)task, .rule = (uint32_t)rule}, error)
                     : 0;
    prospect_free(&prospect);
    return result;
}

/* The first task goes through all its rules before any other, so that it owns what it names. */
static int visit_all(struct comparison *comparison, visitor *visit, struct error *error)
{
    const struct forecast *forecast = comparison->forecast;
    for (size_t rule = 0; rule < forecast->count; rule++)
        if (forecast->rules[rule].kind != RULE_IN &&
            visit_task(comparison, rule, 0, visit, error) < 0)
            return -1;
    for (size_t rule = 0; rule < forecast->count; rule++)
        for (size_t i = 1, count = count_tasks(comparison, &forecast->rules[rule]); i < count; i++)
            if (visit_task(comparison, rule, i, visit, error) < 0)
                return -1;
    return 0;
}

int overlap_check(const struct forecast *forecast, const struct array *array,
                  struct overlap *overlap, struct error *error)
{
    *overlap = (struct overlap){.is_complete = array->is_exact};
    if (array->count < 2)
        return 0;
    struct comparison comparison = {forecast, array, overlap};
    size_t routes = 0;
    for (size_t i = 0; i < forecast->count; i++)
        routes += count_tasks(&comparison, &forecast->rules[i]);
    overlap->shares_directories = comparison.is_too_large = routes > MOST_ROUTES;
    int result = visit_all(&comparison, claim, error);
    if (result == 0 && (comparison.cleared.count > 0 ||
                        (comparison.directories.count > 0 && !overlap->shares_directories)))
        result = visit_all(&comparison, look_above, error);
    owners_free(&comparison.files);
    owners_free(&comparison.directories);
    owners_free(&comparison.cleared);
    return result;
}
