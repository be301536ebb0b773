#include "plan/tasks/row_rules.h"

#include "plan/route.h"

#include <stdlib.h>
#include <string.h>

#define PASSED_OVER SIZE_MAX

/* What one rule takes from the sheet. */
struct usage {
    const struct rule *rule;
    struct strings names; /* as written: of columns, or of the row's number */
    size_t in_path;       /* so many of the first names */
    bool is_for_each_row;
};

/* Where one row's input lands in $STAGE_DIR. */
struct landing {
    char *path;
    char *source;
    size_t row;
};

struct task {
    const struct task_rows *rows;
    uint64_t number;
    const struct pattern_values *values;
    struct landing *landings;
    size_t landing_count;
};

static void add_names(struct usage *usage, const struct task_rows *rows, const char *text)
{
    AUTO_STRINGS struct strings names = {0};
    free(pattern_expand(text, &(struct pattern_values){.placeholders = true, .mentioned = &names},
                        false, &(struct error){0}));
    for (size_t i = 0; i < names.count; i++) {
        const struct column *column = table_find(&rows->table, names.items[i]);
        if (!column && !table_is_row_number(names.items[i]))
            continue;
        strings_add(&usage->names, names.items[i]);
        usage->is_for_each_row |= rows->group && column != rows->group;
    }
}

static struct usage find_usage(const struct rule *rule, const struct task_rows *rows)
{
    struct usage usage = {rule};
    add_names(&usage, rows, rule->path);
    usage.in_path = usage.names.count;
    for (size_t id = 0; id < OPTION_COUNT; id++)
        for (size_t i = 0; RULE_OPTIONS[id].traits & TRAIT_PATTERNS && i < rule->values[id].count;
             i++)
            add_names(&usage, rows, rule->values[id].items[i]);
    return usage;
}

static void add_cells(const struct usage *usage, const struct sheet_table *table, size_t row,
                      const char *prefix, struct strings *columns)
{
    for (size_t i = 0; i < usage->names.count; i++) {
        const char *name = usage->names.items[i];
        const struct column *column = table_find(table, name);
        strings_take(columns,
                     column ? text_format("%s%s=%s", prefix, name, table_cell(table, row, column))
                            : text_format("%s%s=%zu", prefix, name, row));
    }
}

/* 1 if the rule applies to the row, and 0 if it is passed over. */
static int check_cells(const struct usage *usage, const struct sheet_table *table, size_t row,
                       struct error *error)
{
    for (size_t i = 0; i < usage->names.count; i++) {
        const struct column *column = table_find(table, usage->names.items[i]);
        if (!column || *table_cell(table, row, column))
            continue;
        bool may_pass = i < usage->in_path && usage->rule->kind != RULE_DONE;
        if (may_pass && rule_option(usage->rule, OPTION_OPTIONAL))
            return 0;
        return error_set(error, "the column %s is empty; fill it in%s", usage->names.items[i],
                         may_pass ? ", or add 'optional' to pass over such rows" : "");
    }
    return 1;
}

/* Lanes from different runs often have one name. Only stage-in can compare the files of trees. */
static int add_landing(struct task *task, const struct route *route, size_t row,
                       struct error *error)
{
    if (route->selection.must_be_directory || rule_option(route->rule, OPTION_EXTRACT))
        return 0;
    struct landing *own = ARRAY_APPEND(task->landings, task->landing_count);
    *own = (struct landing){route_file_target(route),
                            location_url(&route->source, route->source.path), row};
    /* That URL is shown without its query. */
    if (location_can(&route->source, SCHEME_KEEPS_URL))
        text_replace(&own->source, text_copy(route->rule->path));
    for (const struct landing *other = task->landings; other < own; other++)
        if (other->row != row && text_equal(other->path, own->path) &&
            !text_equal(other->source, own->source))
            return error_set(error,
                             "it would land at %s, as another input of line %zu does; give each "
                             "row a directory with to=$STAGE_ROW/",
                             own->path + 1, sheet_line(&task->rows->table.sheet, other->row));
    return 0;
}

static int check_expanded(struct task *task, const struct rule *rule, size_t row,
                          struct error *error)
{
    if (rule_option(rule, OPTION_ENV) &&
        (strchr(rule->path, '\n') || strchr(FIRST_OF(rule_option(rule, OPTION_TO), ""), '\n')))
        return error_set(error, "env= has a line for each row, so a path cannot hold a line break");
    struct route route = {0};
    /* The task refuses a bad route itself, once it knows all the variables. */
    bool lands = rule->kind == RULE_IN &&
                 route_init(&route, rule, &(struct places){"/$STAGE_DIR", "/"}, error) == 0;
    int result = lands ? add_landing(task, &route, row, error) : 0;
    route_free(&route);
    return result;
}

/* The rule for one row, as a text that is equal only if the rules are. */
static char *spell_out(struct task *task, const struct usage *usage, size_t row,
                       struct error *error)
{
    struct pattern_values values = {task->values->overrides, task->values->placeholders};
    add_cells(usage, &task->rows->table, row, "", &values.columns);
    strings_append(&values.columns, &task->values->columns);
    struct rule rule;
    AUTO_BUFFER struct buffer text = {0};
    bool good = rule_expand(usage->rule, &values, &rule, error) == 0 &&
                check_expanded(task, &rule, row, error) == 0;
    for (size_t id = 0; good && id < OPTION_COUNT; id++)
        for (size_t i = 0; i < rule.values[id].count; i++)
            buffer_add_format(&text, "%zu:%s", strlen(rule.values[id].items[i]),
                              rule.values[id].items[i]);
    char *result = good ? text_format("%s%s", buffer_text(&text), rule.path) : NULL;
    rule_free(&rule);
    strings_free(&values.columns);
    return result;
}

/* Sets which copy of the rule each of the task's rows uses. Rows that agree share one. */
static int find_copies(struct task *task, const struct usage *usage, size_t *copies,
                       struct error *error)
{
    const struct sheet_table *table = &task->rows->table;
    AUTO_STRINGS struct strings texts = {0};
    for (size_t place = 0, row; (row = task_rows_get(task->rows, task->number, place)); place++) {
        int applies = check_cells(usage, table, row, error);
        size_t copy = 0;
        if (applies > 0 && usage->is_for_each_row) {
            AUTO_FREE char *text = spell_out(task, usage, row, error);
            while (copy < texts.count && !text_equal(text, texts.items[copy]))
                copy++;
            if (!text)
                applies = -1;
            else if (copy > 0 && usage->rule->kind == RULE_DONE)
                applies = error_set(error, "a task has one marker, but its rows give several; "
                                           "name the column of group= instead");
            else if (copy == texts.count)
                strings_add(&texts, text);
        }
        if (applies < 0) {
            error_prefix(error, "row %zu (line %zu)", row, sheet_line(&table->sheet, row));
            return rule_blame(usage->rule, error);
        }
        copies[place] = applies ? copy : PASSED_OVER;
    }
    return 0;
}

static void forget_landings(struct task *task)
{
    for (size_t i = 0; i < task->landing_count; i++) {
        free(task->landings[i].path);
        free(task->landings[i].source);
    }
    free(task->landings);
}

int row_rules_check(const struct plan *plan, const struct task_rows *rows,
                    const struct array *array, struct error *error)
{
    AUTO_FREE struct usage *usages = NULL;
    size_t count = 0;
    for (size_t i = 0; i < plan->count; i++) {
        struct usage usage = find_usage(&plan->rules[i], rows);
        if (usage.names.count > 0)
            *ARRAY_APPEND(usages, count) = usage;
    }
    const struct pattern_values values = {.placeholders = true};
    size_t copies[MOST_ROWS_OF_A_TASK];
    int result = 0;
    for (size_t n = 0; result == 0 && n < array->count; n++) {
        struct task task = {rows, array->tasks[n], &values};
        for (size_t i = 0; result == 0 && i < count; i++)
            result = find_copies(&task, &usages[i], copies, error);
        forget_landings(&task);
    }
    for (size_t i = 0; i < count; i++)
        strings_free(&usages[i].names);
    return result;
}

/* A copy names its row's cells by variables of its own, so that they stay text. */
static struct rule copy_for_row(const struct usage *usage, const struct sheet_table *table,
                                size_t row, struct pattern_values *values)
{
    const struct rule *rule = usage->rule;
    const struct strings *names = usage->is_for_each_row ? &usage->names : &(struct strings){0};
    AUTO_FREE char *prefix = text_format(ROW_PREFIX "%zu_", row);
    if (usage->is_for_each_row)
        add_cells(usage, table, row, prefix, &values->columns);
    struct rule copy = {rule->kind, pattern_rename(rule->path, names, prefix),
                        .weight = rule->weight};
    for (size_t id = 0; id < OPTION_COUNT; id++)
        for (size_t i = 0; i < rule->values[id].count; i++) {
            const char *text = rule->values[id].items[i];
            strings_take(&copy.values[id], RULE_OPTIONS[id].traits & TRAIT_PATTERNS
                                               ? pattern_rename(text, names, prefix)
                                               : text_copy(text));
        }
    return copy;
}

static int add_copies(struct task *task, const struct usage *usage, struct plan *applied,
                      struct pattern_values *values, struct error *error)
{
    size_t copies[MOST_ROWS_OF_A_TASK] = {0};
    if (find_copies(task, usage, copies, error) < 0)
        return -1;
    size_t first = applied->count;
    AUTO_BUFFER struct buffer lines = {0};
    for (size_t place = 0, row; (row = task_rows_get(task->rows, task->number, place)); place++) {
        if (copies[place] == applied->count - first) {
            struct rule copy = copy_for_row(usage, &task->rows->table, row, values);
            if (plan_add_rule(applied, &copy, error) < 0)
                return -1;
        }
        buffer_add_text(&lines, place ? "\n" : "");
        if (copies[place] != PASSED_OVER)
            buffer_add_format(&lines, "%zu", first + copies[place]);
    }
    const char *variable = rule_option(usage->rule, OPTION_ENV);
    if (variable && (usage->is_for_each_row || applied->count == first))
        strings_take(&applied->env_lines, text_format("%s=%s", variable, buffer_text(&lines)));
    return 0;
}

int row_rules_apply(struct plan *plan, const struct task_rows *rows, uint64_t number,
                    struct pattern_values *values, struct error *error)
{
    /* It leaves out the cells that the copies add, which would only slow each search. */
    struct pattern_values before = {values->overrides};
    strings_append(&before.columns, &values->columns);
    struct task task = {rows, number, &before};
    struct plan applied = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < plan->count; i++) {
        struct usage usage = find_usage(&plan->rules[i], rows);
        result = add_copies(&task, &usage, &applied, values, error);
        strings_free(&usage.names);
    }
    struct plan replaced = {plan->rules, plan->count, .env_lines = plan->env_lines};
    plan->rules = applied.rules;
    plan->count = applied.count;
    plan->env_lines = applied.env_lines;
    plan_free(&replaced);
    forget_landings(&task);
    strings_free(&before.columns);
    return result;
}
