#include "plan/checks/task_clashes.h"

#include "common/path.h"
#include "common/u64_map.h"
#include "plan/checks/output_shape.h"

#include <string.h>
#include <sys/param.h>

/* Past this many rows times rules, only markers and delete=all are compared. */
#define MOST_ROUTES 2000000

struct writer {
    uint32_t task;
    uint32_t rule;
};

/* Each map leads from the hash of a place to the first writer that named it. */
struct comparison {
    const struct prediction *prediction;
    const struct array *array;
    struct task_clashes *clashes;
    struct u64_map files;
    struct u64_map directories;
    struct u64_map cleared; /* by delete=all */
    bool is_too_large;
};

typedef int visitor(struct comparison *comparison, const struct predicted_route *predicted_route,
                    struct writer writer, struct error *error);

static bool find_first(const struct u64_map *places, uint64_t key, struct writer *first)
{
    uint64_t value = u64_map_get(places, key);
    if (value)
        *first = (struct writer){(uint32_t)(value >> 32), (uint32_t)value - 1};
    return value != 0;
}

/* Returns the first writer of the place, which is `writer` if it had none. */
static struct writer add_writer(struct u64_map *places, uint64_t key, struct writer writer)
{
    if (!find_first(places, key, &writer))
        u64_map_put(places, key, (uint64_t)writer.task << 32 | (writer.rule + 1));
    return writer;
}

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
    return comparison->prediction->known_context.values != NULL;
}

static int name_tasks(const struct comparison *comparison, struct writer a, struct writer b,
                      struct error *error)
{
    const struct prediction *prediction = comparison->prediction;
    const struct sheet *sheet = &prediction->rows.table.sheet;
    size_t row_a = prediction_row(prediction, a.rule, a.task);
    size_t row_b = prediction_row(prediction, b.rule, b.task);
    size_t first = MIN(row_a, row_b);
    size_t second = MAX(row_a, row_b);
    if (first == 0)
        return error_set(error, "the tasks of the array");
    return error_set(error, "rows %zu and %zu of %s (lines %zu and %zu)", first, second,
                     prediction->plan->tasks.path, sheet_line(sheet, first),
                     sheet_line(sheet, second));
}

static int add_file(struct comparison *comparison, const struct predicted_route *predicted_route,
                    struct writer writer, struct error *error)
{
    const struct route *route = &predicted_route->route;
    const struct rule *rule = route->rule;
    bool is_marker = rule->kind == RULE_DONE;
    bool is_file = predicted_route->origin->declared ? shape_of_route(route) == SHAPE_FILE
                                                     : !route->selection.must_be_directory;
    if (!comparison->prediction->plan->tasks.path || !comparison->array->is_exact || !is_file ||
        predicted_route->is_vague || predicted_route->depends_on_node ||
        rule_option(rule, OPTION_OPTIONAL) || rule_when(rule) == WHEN_FAILURE ||
        (has_started(comparison) && !is_marker))
        return 0;
    AUTO_FREE char *path = shape_file_target(route);
    const char *name = is_marker ? "" : path_name(route->source.path);
    uint64_t key = key_of(route, path);
    /* If to= turns out to be a directory, only files of one name clash. */
    if (!text_equal(name, path_name(path)) && shape_may_land_inside(route))
        key = hash_text(name, key);
    struct writer first = add_writer(&comparison->files, key, writer);
    if (first.task == writer.task ||
        (has_started(comparison) && first.task != comparison->array->tasks[0]))
        return 0;
    AUTO_FREE char *url = prediction_show(&route->target, path);
    name_tasks(comparison, first, writer, error);
    error_append(error, " would both write %s%s; %s", is_marker ? "the marker " : "", url,
                 predicted_route->origin->declared
                     ? "correct the sheet, or put a column that differs or $STAGE_ROW in the name"
                     : "give each row its own");
    return prediction_blame(comparison->prediction, writer.rule, error);
}

/* A task that has started answers only for its own rule. */
static int refuse_shared(const struct comparison *comparison, struct writer clearer,
                         struct writer other, const struct route *route, const char *path,
                         struct error *error)
{
    if (clearer.task == other.task ||
        (has_started(comparison) && clearer.task != comparison->array->tasks[0]))
        return 0;
    AUTO_FREE char *url = prediction_show(&route->target, path);
    name_tasks(comparison, clearer, other, error);
    error_append(error,
                 " share %s, so delete=all would remove another task's files; put %%a%s in to=, "
                 "or use plain 'delete'",
                 url, comparison->prediction->plan->tasks.path ? " or a column that differs" : "");
    return prediction_blame(comparison->prediction, clearer.rule, error);
}

static int add_route(struct comparison *comparison, const struct predicted_route *predicted_route,
                     struct writer writer, struct error *error)
{
    const struct route *route = &predicted_route->route;
    comparison->clashes->is_complete &= !predicted_route->is_vague;
    if (add_file(comparison, predicted_route, writer, error) < 0)
        return -1;
    if (route->rule->kind == RULE_DONE)
        return 0;
    uint64_t key = key_of(route, route->target.path);
    if (add_writer(&comparison->directories, key, writer).task != writer.task)
        comparison->clashes->shares_directories = true;
    if (rule_deletion(route->rule) != DELETE_ALL || predicted_route->is_vague)
        return 0;
    return refuse_shared(comparison, add_writer(&comparison->cleared, key, writer), writer, route,
                         route->target.path, error);
}

/* One task's destination may also lie inside another's. */
static int look_above(struct comparison *comparison, const struct predicted_route *predicted_route,
                      struct writer writer, struct error *error)
{
    const struct route *route = &predicted_route->route;
    AUTO_FREE char *path = text_copy(route->target.path);
    for (;; text_replace(&path, path_parent(path))) {
        uint64_t key = key_of(route, path);
        struct writer first;
        if (find_first(&comparison->directories, key, &first) && first.task != writer.task &&
            route->rule->kind == RULE_OUT)
            comparison->clashes->shares_directories = true;
        if (find_first(&comparison->cleared, key, &first) && !predicted_route->is_vague &&
            refuse_shared(comparison, first, writer, route, path, error) < 0)
            return -1;
        if (!*path || text_equal(path, "/"))
            return 0;
    }
}

/* A rule that reads no row is the same for all tasks or for none, which two of them show. */
static size_t count_tasks(const struct comparison *comparison, const struct prediction_rule *rule)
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
    struct predicted_route predicted_route;
    int result = prediction_route(comparison->prediction, rule, task, &predicted_route)
                     ? visit(comparison, &predicted_route,
                             (struct writer){.task = (uint32_t)task, .rule = (uint32_t)rule}, error)
                     : 0;
    predicted_route_free(&predicted_route);
    return result;
}

/* The first task goes through all its rules before any other, so that it owns what it names. */
static int visit_all(struct comparison *comparison, visitor *visit, struct error *error)
{
    const struct prediction *prediction = comparison->prediction;
    for (size_t rule = 0; rule < prediction->count; rule++)
        if (prediction->rules[rule].kind != RULE_IN &&
            visit_task(comparison, rule, 0, visit, error) < 0)
            return -1;
    for (size_t rule = 0; rule < prediction->count; rule++)
        for (size_t i = 1, count = count_tasks(comparison, &prediction->rules[rule]); i < count;
             i++)
            if (visit_task(comparison, rule, i, visit, error) < 0)
                return -1;
    return 0;
}

int task_clashes_check(const struct prediction *prediction, const struct array *array,
                       struct task_clashes *clashes, struct error *error)
{
    *clashes = (struct task_clashes){.is_complete = array->is_exact};
    if (array->count < 2)
        return 0;
    struct comparison comparison = {prediction, array, clashes};
    size_t routes = 0;
    for (size_t i = 0; i < prediction->count; i++)
        routes += count_tasks(&comparison, &prediction->rules[i]);
    clashes->shares_directories = comparison.is_too_large = routes > MOST_ROUTES;
    int result = visit_all(&comparison, add_route, error);
    if (result == 0 && (comparison.cleared.count > 0 ||
                        (comparison.directories.count > 0 && !clashes->shares_directories)))
        result = visit_all(&comparison, look_above, error);
    u64_map_free(&comparison.files);
    u64_map_free(&comparison.directories);
    u64_map_free(&comparison.cleared);
    return result;
}
