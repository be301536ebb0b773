#include "plan/checks/prediction.h"

#include "common/path.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* An unknown value is MARK, a kind, a name and END, which can stand even in a bucket's name. */
#define MARK "_sstage-"
#define END "-_"
#define VARIABLE MARK "v"
#define FIELD MARK "f"
#define NODE FIELD "N" END

static bool is_known(const struct outlook *outlook, const char *name)
{
    const char *exported = outlook->exported;
    if (outlook->values)
        return true;
    bool is_set_on_node =
        text_starts(name, "SLURM") || text_equal(name, "TMPDIR") || text_equal(name, "HOSTNAME");
    return getenv(name) && !is_set_on_node &&
           (!exported || (strncasecmp(exported, "ALL", 3) == 0 && !strstr(exported, name)));
}

static void note_variable(const struct forecast *forecast, struct forecast_rule *rule,
                          const char *name)
{
    static const char *const FORESEEN[] = {"SLURM_ARRAY_TASK_ID", "SLURM_JOB_ID", "SLURM_JOBID",
                                           "SLURM_ARRAY_JOB_ID", "SLURM_JOB_NAME"};
    for (size_t i = 0; i < forecast->table.count; i++) {
        const char *column = forecast->table.columns[i].name;
        if (strcasecmp(column, name) == 0 || strcasecmp(column, pattern_column_name(name)) == 0) {
            *ARRAY_APPEND(rule->columns, rule->column_count) = i;
            rule->reads_row = true;
            return;
        }
    }
    bool is_row = forecast->plan->tasks.path && strcasecmp(name, COLUMN_PREFIX "ROW") == 0;
    bool is_foreseen = is_row || is_known(&forecast->outlook, name);
    rule->reads_row |= is_row;
    for (size_t i = 0; i < COUNT_OF(FORESEEN); i++)
        is_foreseen |= text_equal(name, FORESEEN[i]);
    if (!is_foreseen)
        strings_take(&rule->overrides, text_format("%s=" VARIABLE "%s" END, name, name));
}

static void add_declared(struct forecast *forecast, const struct rule *declared)
{
    struct forecast_rule *rule = ARRAY_APPEND(forecast->rules, forecast->count);
    *rule = (struct forecast_rule){declared, declared->kind};
    const char *texts[] = {declared->path, rule_option(declared, OPTION_TO),
                           rule_option(declared, OPTION_ENDPOINT)};
    AUTO_STRINGS struct strings names = {0};
    struct pattern_values values = {.placeholders = true, .mentioned = &names};
    struct error ignored;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i] ? pattern_expand(texts[i], &values, false, &ignored) : NULL);
    for (size_t i = 0; i < names.count; i++)
        note_variable(forecast, rule, names.items[i]);
    strings_add(&rule->overrides, "SLURMD_NODENAME=" NODE);
    if (forecast->outlook.values) {
        strings_append(&rule->overrides, &forecast->outlook.values->overrides);
        return;
    }
    strings_add(&rule->overrides, "SLURM_ARRAY_JOB_ID=" FIELD "A" END);
    strings_add(&rule->overrides, "SLURM_JOB_NAME=" FIELD "x" END);
    strings_take(&rule->overrides,
                 text_format("SLURM_JOB_USER=%s", FIRST_OF(getenv("USER"), FIELD "u" END)));
}

int forecast_init(struct forecast *forecast, const struct plan *plan, const struct outlook *outlook,
                  struct error *error)
{
    *forecast = (struct forecast){plan, *outlook};
    if (plan->tasks.path && table_load(&forecast->table, plan->tasks.path, error) < 0)
        return -1;
    if (plan->tasks.path && forecast->table.sheet.fingerprint != plan->tasks.fingerprint)
        return error_set(error,
                         "%s has changed since the job was submitted; restore it, or submit again",
                         plan->tasks.path);
    for (size_t i = 0; i < plan->count; i++)
        add_declared(forecast, &plan->rules[i]);
    for (size_t i = 0; i < forecast->table.count; i++) {
        const struct purpose *purpose = forecast->table.columns[i].purpose;
        if (!purpose || !purpose->folder)
            continue;
        struct forecast_rule *rule = ARRAY_APPEND(forecast->rules, forecast->count);
        *rule = (struct forecast_rule){.kind = purpose->kind, .reads_row = true};
        *ARRAY_APPEND(rule->columns, rule->column_count) = i;
    }
    return 0;
}

static void suppose_task(const struct forecast *forecast, const struct forecast_rule *rule,
                         uint64_t task, struct pattern_values *values)
{
    size_t row = task + forecast->plan->tasks.offset;
    strings_take(&values->overrides, text_format("SLURM_ARRAY_TASK_ID=%" PRIu64, task));
    strings_take(&values->overrides, text_format("SLURM_JOB_ID=" FIELD "j%" PRIu64 END, task));
    strings_take(&values->overrides, text_format("SLURM_JOBID=" FIELD "j%" PRIu64 END, task));
    strings_append(&values->overrides, &rule->overrides);
    for (size_t i = 0; i < rule->column_count; i++)
        strings_take(&values->columns,
                     text_format("%s=%s", forecast->table.columns[rule->columns[i]].name,
                                 sheet_cell(&forecast->table.sheet, row, rule->columns[i])));
    if (rule->reads_row)
        strings_take(&values->columns, text_format(COLUMN_PREFIX "ROW=%zu", row));
}

/* Globs can be costly to compile, and only whether there is one bears on the route. */
static bool expand_briefly(const struct rule *declared, const struct pattern_values *values,
                           struct rule *rule)
{
    static const enum rule_option_id KEPT[] = {OPTION_TO,      OPTION_OPTIONAL, OPTION_WHEN,
                                               OPTION_DELETE,  OPTION_EXTRACT,  OPTION_PACK,
                                               OPTION_ENDPOINT};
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

bool forecast_route(const struct forecast *forecast, size_t rule, uint64_t task,
                    struct prospect *prospect)
{
    const struct forecast_rule *origin = &forecast->rules[rule];
    const struct sheet *sheet = &forecast->table.sheet;
    uint64_t offset = forecast->plan->tasks.offset;
    *prospect = (struct prospect){origin, {.kind = origin->kind}};
    if (origin->reads_row &&
        (task == 0 || offset >= sheet->row_count || task > sheet->row_count - offset))
        return false;
    struct pattern_values values = {0};
    if (origin->declared)
        suppose_task(forecast, origin, task, &values);
    bool is_whole =
        origin->declared
            ? expand_briefly(origin->declared, &values, &prospect->rule)
            : expand_column(&forecast->table.columns[*origin->columns],
                            sheet_cell(sheet, task + offset, *origin->columns), &prospect->rule);
    strings_free(&values.overrides);
    strings_free(&values.columns);
    struct places places = {"/", forecast->outlook.work_dir};
    struct error ignored;
    if (!is_whole || route_init(&prospect->route, &prospect->rule, &places, &ignored) < 0)
        return false;
    prospect->is_vague = holds(&prospect->rule, VARIABLE);
    prospect->depends_on_node = holds(&prospect->rule, NODE);
    return true;
}

char *forecast_show(const struct location *location, const char *path)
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

int forecast_blame(const struct forecast *forecast, size_t rule, struct error *error)
{
    const struct forecast_rule *origin = &forecast->rules[rule];
    if (origin->declared)
        return rule_blame(origin->declared, error);
    return error_prefix(error, "the column '%s'",
                        forecast->table.sheet.headers.items[*origin->columns]);
}

void prospect_free(struct prospect *prospect)
{
    route_free(&prospect->route);
    rule_free(&prospect->rule);
}

void forecast_free(struct forecast *forecast)
{
    for (size_t i = 0; i < forecast->count; i++) {
        free(forecast->rules[i].columns);
        strings_free(&forecast->rules[i].overrides);
    }
    free(forecast->rules);
    table_free(&forecast->table);
}
