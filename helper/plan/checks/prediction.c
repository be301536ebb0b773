#include "plan/checks/prediction.h"

#include "common/path.h"
#include "plan/spooled_rules.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* An unknown value is MARK, a kind, a name and END, which can stand even in a bucket's name. */
#define MARK UNKNOWN_MARK
#define END "-_"
#define VARIABLE MARK "v"
#define FIELD MARK "f"
#define NODE FIELD "N" END

static bool is_known(const struct known_context *known_context, const char *name)
{
    const char *exported = known_context->exported;
    if (known_context->values)
        return true;
    bool is_set_on_node =
        text_starts(name, "SLURM") || text_equal(name, "TMPDIR") || text_equal(name, "HOSTNAME");
    return getenv(name) && !is_set_on_node &&
           (!exported || (strncasecmp(exported, "ALL", 3) == 0 && !strstr(exported, name)));
}

static void note_variable(const struct prediction *prediction, struct prediction_rule *rule,
                          const char *name)
{
    static const char *const FORESEEN[] = {"SLURM_ARRAY_TASK_ID", "SLURM_JOB_ID", "SLURM_JOBID",
                                           "SLURM_ARRAY_JOB_ID", "SLURM_JOB_NAME"};
    const struct sheet_table *table = &prediction->rows.table;
    const struct column *column = table_find(table, pattern_without_row(name));
    if (column) {
        *ARRAY_APPEND(rule->columns, rule->column_count) = (size_t)(column - table->columns);
        rule->reads_row = true;
        return;
    }
    bool is_row = prediction->plan->tasks.path && table_is_row_number(pattern_without_row(name));
    bool is_foreseen = is_row || is_known(&prediction->known_context, name);
    rule->reads_row |= is_row;
    rule->reads_number |= is_row;
    for (size_t i = 0; i < COUNT_OF(FORESEEN); i++)
        is_foreseen |= text_equal(name, FORESEEN[i]);
    if (!is_foreseen)
        strings_take(&rule->overrides, text_format("%s=" VARIABLE "%s" END, name, name));
}

static void add_declared(struct prediction *prediction, const struct rule *declared, size_t place)
{
    struct prediction_rule *rule = ARRAY_APPEND(prediction->rules, prediction->count);
    *rule = (struct prediction_rule){declared, declared->kind, .place = place};
    const char *texts[] = {declared->path, rule_option(declared, OPTION_TO),
                           rule_option(declared, OPTION_ENDPOINT),
                           rule_option(declared, OPTION_FILES)};
    AUTO_STRINGS struct strings names = {0};
    struct pattern_values values = {.placeholders = true, .mentioned = &names};
    struct error ignored;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i] ? pattern_expand(texts[i], &values, false, &ignored) : NULL);
    for (size_t i = 0; i < names.count; i++)
        note_variable(prediction, rule, names.items[i]);
    strings_add(&rule->overrides, "SLURMD_NODENAME=" NODE);
    if (prediction->known_context.values) {
        strings_append(&rule->overrides, &prediction->known_context.values->overrides);
        return;
    }
    strings_add(&rule->overrides, "SLURM_ARRAY_JOB_ID=" FIELD "A" END);
    strings_add(&rule->overrides, "SLURM_JOB_NAME=" FIELD "x" END);
    strings_take(&rule->overrides,
                 text_format("SLURM_JOB_USER=%s", FIRST_OF(getenv("USER"), FIELD "u" END)));
}

static bool is_for_each_row(const struct task_rows *rows, const struct prediction_rule *rule)
{
    bool differs = rule->reads_number;
    for (size_t i = 0; i < rule->column_count; i++)
        differs |= &rows->table.columns[rule->columns[i]] != rows->group;
    return differs && rule->kind != RULE_DONE;
}

int prediction_init(struct prediction *prediction, const struct plan *plan,
                    const struct known_context *known_context, struct error *error)
{
    *prediction = (struct prediction){plan, *known_context};
    const struct task_rows *rows = &prediction->rows;
    if (plan->tasks.path && task_rows_load(&prediction->rows, &plan->tasks, error) < 0)
        return -1;
    for (size_t i = 0; i < plan->count; i++) {
        add_declared(prediction, &plan->rules[i], 0);
        bool repeats = is_for_each_row(rows, &prediction->rules[prediction->count - 1]);
        for (size_t place = 1; repeats && place < rows->largest; place++)
            add_declared(prediction, &plan->rules[i], place);
    }
    for (size_t i = 0; i < prediction->rows.table.count; i++) {
        const struct purpose *purpose = prediction->rows.table.columns[i].purpose;
        if (!purpose || !purpose->folder)
            continue;
        struct prediction_rule *rule = ARRAY_APPEND(prediction->rules, prediction->count);
        *rule = (struct prediction_rule){.kind = purpose->kind, .reads_row = true};
        *ARRAY_APPEND(rule->columns, rule->column_count) = i;
    }
    return 0;
}

static void suppose_task(const struct prediction *prediction, const struct prediction_rule *rule,
                         uint64_t task, struct pattern_values *values)
{
    size_t row = task_rows_get(&prediction->rows, task, rule->place);
    strings_take(&values->overrides, text_format("SLURM_ARRAY_TASK_ID=%" PRIu64, task));
    strings_take(&values->overrides, text_format("SLURM_JOB_ID=" FIELD "j%" PRIu64 END, task));
    strings_take(&values->overrides, text_format("SLURM_JOBID=" FIELD "j%" PRIu64 END, task));
    strings_append(&values->overrides, &rule->overrides);
    for (size_t i = 0; i < rule->column_count; i++)
        strings_take(&values->columns,
                     text_format("%s=%s", prediction->rows.table.columns[rule->columns[i]].name,
                                 sheet_cell(&prediction->rows.table.sheet, row, rule->columns[i])));
    if (rule->reads_row)
        strings_take(&values->columns, text_format(COLUMN_PREFIX "ROW=%zu", row));
}

/* Globs can be costly to compile, and only whether there is one bears on the route. */
static bool expand_briefly(const struct rule *declared, const struct pattern_values *values,
                           struct rule *rule)
{
    static const enum rule_option_id KEPT[] = {OPTION_TO,       OPTION_OPTIONAL, OPTION_WHEN,
                                               OPTION_DELETE,   OPTION_EXTRACT,  OPTION_PACK,
                                               OPTION_ENDPOINT, OPTION_FILES};
    struct error ignored;
    rule->path = pattern_expand(declared->path, values, declared->kind != RULE_DONE, &ignored);
    if (!rule->path)
        return false;
    const char *wildcard = declared->kind == RULE_DONE ? NULL : glob_first_wildcard(rule->path);
    if (wildcard)
        text_replace(&rule->path, text_format("%.*s*", (int)(wildcard - rule->path), rule->path));
    if (rule_option(declared, OPTION_INCLUDE) || rule_option(declared, OPTION_EXCLUDE))
        strings_add(&rule->values[OPTION_INCLUDE], "*");
    for (size_t i = 0; i < COUNT_OF(KEPT); i++) {
        const char *text = rule_option(declared, KEPT[i]);
        char *value = text ? pattern_expand(text, values, false, &ignored) : NULL;
        if (text && !value)
            return false;
        if (value)
            strings_take(&rule->values[KEPT[i]], value);
    }
    return true;
}

static bool expand_column(const struct column *column, const char *cell, struct rule *rule)
{
    const char *name = column->purpose->is_tree ? "" : path_name(cell);
    bool is_glob = strchr(name, '*') != NULL;
    size_t length = strlen(cell) - (is_glob ? strlen(name) : 0);
    AUTO_FREE char *remote = length ? text_slice(cell, length) : text_copy("./");
    AUTO_FREE char *folder = text_format("%s/%s/", column->purpose->folder, column->own_name);
    AUTO_FREE char *local = path_join(folder, is_glob ? "" : name);
    struct buffer path = {0};
    glob_add_escaped(&path, rule->kind == RULE_IN ? remote : local);
    buffer_add_text(&path, is_glob ? "*" : "");
    rule->path = buffer_take(&path);
    strings_add(&rule->values[OPTION_TO], rule->kind == RULE_IN ? folder : remote);
    return *cell != '\0';
}

static bool holds(const struct rule *rule, const char *mark)
{
    return strstr(rule->path, mark) || strstr(FIRST_OF(rule_option(rule, OPTION_TO), ""), mark) ||
           strstr(FIRST_OF(rule_option(rule, OPTION_ENDPOINT), ""), mark);
}

size_t prediction_row(const struct prediction *prediction, size_t rule, uint64_t task)
{
    return task_rows_get(&prediction->rows, task, prediction->rules[rule].place);
}

/* Also if an earlier row of the task gives the same rule. */
static bool lacks_row(const struct prediction *prediction, const struct prediction_rule *rule,
                      uint64_t task)
{
    const struct sheet *sheet = &prediction->rows.table.sheet;
    size_t row = task_rows_get(&prediction->rows, task, rule->place);
    for (size_t place = 0; row && !rule->reads_number && place < rule->place; place++) {
        size_t earlier = task_rows_get(&prediction->rows, task, place);
        size_t same = 0;
        while (same < rule->column_count &&
               text_equal(sheet_cell(sheet, row, rule->columns[same]),
                          sheet_cell(sheet, earlier, rule->columns[same])))
            same++;
        if (same == rule->column_count)
            return true;
    }
    return rule->reads_row && !row;
}

uint64_t prediction_selection(const struct prediction *prediction, size_t rule, uint64_t task)
{
    const struct prediction_rule *origin = &prediction->rules[rule];
    if (origin->kind != RULE_IN || lacks_row(prediction, origin, task))
        return 0;
    struct predicted_route predicted = {0};
    struct pattern_values values = {0};
    if (origin->declared)
        suppose_task(prediction, origin, task, &values);
    bool is_whole = origin->declared ? rule_expand(origin->declared, &values, &predicted.rule,
                                                   &(struct error){0}) == 0
                                     : prediction_route(prediction, rule, task, &predicted);
    uint64_t selection = is_whole ? spooled_rules_selection(&predicted.rule) : 0;
    strings_free(&values.overrides);
    strings_free(&values.columns);
    predicted_route_free(&predicted);
    return selection;
}

bool prediction_route(const struct prediction *prediction, size_t rule, uint64_t task,
                      struct predicted_route *predicted_route)
{
    const struct prediction_rule *origin = &prediction->rules[rule];
    const struct sheet *sheet = &prediction->rows.table.sheet;
    *predicted_route = (struct predicted_route){origin, rule, {.kind = origin->kind}};
    if (lacks_row(prediction, origin, task))
        return false;
    struct pattern_values values = {0};
    if (origin->declared)
        suppose_task(prediction, origin, task, &values);
    bool is_whole = origin->declared
                        ? expand_briefly(origin->declared, &values, &predicted_route->rule)
                        : expand_column(&prediction->rows.table.columns[*origin->columns],
                                        sheet_cell(sheet, prediction_row(prediction, rule, task),
                                                   *origin->columns),
                                        &predicted_route->rule);
    strings_free(&values.overrides);
    strings_free(&values.columns);
    struct places places = {"/", prediction->known_context.work_dir};
    struct error ignored;
    if (!is_whole ||
        route_init(&predicted_route->route, &predicted_route->rule, &places, &ignored) < 0)
        return false;
    predicted_route->is_vague = holds(&predicted_route->rule, VARIABLE);
    predicted_route->depends_on_node = holds(&predicted_route->rule, NODE);
    return true;
}

struct predicted_task prediction_task(const struct prediction *prediction, uint64_t task)
{
    /* A route points to the rule beside it, so the array must not move. */
    struct predicted_route *routes = memory_new(prediction->count * sizeof(*routes));
    size_t count = 0;
    for (size_t i = 0; i < prediction->count; i++)
        if (prediction_route(prediction, i, task, &routes[count]))
            count++;
        else
            predicted_route_free(&routes[count]);
    return (struct predicted_task){routes, count};
}

char *prediction_job_variable(const struct prediction *prediction, size_t rule)
{
    static const char *const COMMON[] = {"SLURM_SUBMIT_",     "SLURM_ARRAY_",
                                         "SLURM_JOB_USER",    "SLURM_JOB_UID",
                                         "SLURM_JOB_ACCOUNT", "SLURM_CLUSTER_NAME"};
    const struct strings *overrides = &prediction->rules[rule].overrides;
    for (size_t i = 0; i < overrides->count; i++) {
        const char *override = overrides->items[i];
        bool differs = text_starts(override, "SLURM_") && strstr(override, "=" VARIABLE);
        for (size_t n = 0; n < COUNT_OF(COMMON); n++)
            differs &= !text_starts(override, COMMON[n]);
        if (differs)
            return text_slice(override, strcspn(override, "="));
    }
    return NULL;
}

bool prediction_is_certain(const char *path)
{
    return !strstr(path, MARK);
}

bool prediction_names_node(const char *path)
{
    return strstr(path, NODE);
}

char *prediction_show(const struct location *location, const char *path)
{
    AUTO_FREE char *url = location_url(location, path);
    struct buffer shown = {0};
    const char *rest = url;
    for (const char *mark, *end; (mark = strstr(rest, MARK)) && (end = strstr(mark, END));
         rest = end + strlen(END)) {
        const char *name = mark + strlen(FIELD);
        buffer_add(&shown, rest, (size_t)(mark - rest));
        if (text_starts(mark, VARIABLE))
            buffer_add_format(&shown, "${%.*s}", (int)(end - name), name);
        else
            buffer_add_format(&shown, "%%%.1s", name);
    }
    buffer_add_text(&shown, rest);
    return buffer_take(&shown);
}

int prediction_blame(const struct prediction *prediction, size_t rule, struct error *error)
{
    const struct prediction_rule *origin = &prediction->rules[rule];
    if (origin->declared)
        return rule_blame(origin->declared, error);
    return error_prefix(error, "the column '%s'",
                        prediction->rows.table.sheet.headers.items[*origin->columns]);
}

void predicted_route_free(struct predicted_route *predicted_route)
{
    route_free(&predicted_route->route);
    rule_free(&predicted_route->rule);
}

void predicted_task_free(struct predicted_task *predicted_task)
{
    for (size_t i = 0; i < predicted_task->count; i++)
        predicted_route_free(&predicted_task->routes[i]);
    free(predicted_task->routes);
}

void prediction_free(struct prediction *prediction)
{
    for (size_t i = 0; i < prediction->count; i++) {
        free(prediction->rules[i].columns);
        strings_free(&prediction->rules[i].overrides);
    }
    free(prediction->rules);
    task_rows_free(&prediction->rows);
}
