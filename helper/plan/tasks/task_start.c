#include "plan/tasks/task_start.h"

#include "common/path.h"
#include "plan/glob.h"
#include "plan/location.h"
#include "plan/tasks/row_rules.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_VALUE 65536

/* A file's name as a pattern that stands for itself, except that dsub's '*' stays a glob. */
static char *as_pattern(const char *name)
{
    struct buffer pattern = {0};
    for (; *name; name++)
        if (*name == '%' || *name == '$')
            buffer_add(&pattern, (char[]){*name, *name}, 2);
        else if (*name == '*')
            buffer_add_char(&pattern, '*');
        else
            glob_add_escaped(&pattern, (char[]){*name, '\0'});
    return buffer_take(&pattern);
}

/* The value reaches its rule as a variable, so that it stays text. */
static void add_file_rule(const struct column *column, const char *value, struct plan *added,
                          struct pattern_values *values, struct strings *paths)
{
    const struct purpose *purpose = column->purpose;
    AUTO_FREE char *folder = text_format("%s/%s/", purpose->folder, column->own_name);
    AUTO_FREE char *name = text_slice(
        path_name(value),
        purpose->is_tree ? 0 : strcspn(path_name(value), location_is_web(value) ? "?" : ""));
    AUTO_FREE char *pattern = as_pattern(name);
    bool is_glob = strchr(name, '*') != NULL;
    int length = (int)(strlen(value) - (is_glob ? strlen(name) : 0));
    strings_take(&values->columns, text_format("SSTAGE_%s=%.*s", column->name, length ? length : 2,
                                               length ? value : "./"));
    AUTO_FREE char *remote = text_format("${SSTAGE_%s}", column->name);
    struct rule *rule = ARRAY_APPEND(added->rules, added->count);
    rule->kind = purpose->kind;
    rule->path = purpose->kind == RULE_IN ? text_format("%s%s", remote, is_glob ? pattern : "")
                                          : text_format("%s%s", folder, pattern);
    strings_add(&rule->values[OPTION_TO], purpose->kind == RULE_IN ? folder : remote);
    strings_take(paths, text_format("%s=%s%s", column->own_name, folder, name));
}

int task_start_check(const struct task_rows *rows, uint64_t task, struct error *error)
{
    const struct sheet_table *table = &rows->table;
    for (size_t i = 0; i < table->count; i++) {
        size_t length = 0;
        for (size_t place = 0, row; (row = task_rows_get(rows, task, place)); place++)
            if (*table->columns[i].name &&
                (length += strlen(sheet_cell(&table->sheet, row, i))) > LONGEST_VALUE)
                return error_set(error, "in row %zu%s, %s is longer than %d bytes", row,
                                 place ? " and the task's earlier rows" : "",
                                 table->columns[i].name, LONGEST_VALUE);
    }
    return 0;
}

/*
 * Adds the column, or with NULL the row's number, for rules. Returns it for the script: with
 * group=, a line for each row even if all agree, so that the columns stay in step.
 */
static char *add_column(const struct task_rows *rows, uint64_t task, const struct column *column,
                        struct pattern_values *values)
{
    AUTO_STRINGS struct strings cells = {0};
    bool agree = true;
    for (size_t place = 0, row; (row = task_rows_get(rows, task, place)); place++) {
        strings_take(&cells, column ? text_copy(table_cell(&rows->table, row, column))
                                    : text_format("%zu", row));
        agree &= text_equal(cells.items[0], cells.items[place]);
    }
    const char *name = column ? column->name : ROW_VARIABLE;
    const char *first = cells.count ? cells.items[0] : "";
    strings_take(&values->columns, agree ? text_format("%s=%s", name, first) : text_copy(name));
    if (!rows->group || column == rows->group)
        return text_copy(first);
    for (size_t i = 0; i < cells.count; i++)
        for (char *at = cells.items[i]; (at = strpbrk(at, "\r\n"));)
            *at = ' ';
    struct buffer lines = {0};
    for (size_t i = 0; i < cells.count; i++)
        buffer_add_format(&lines, "%s%s", i ? "\n" : "", cells.items[i]);
    return buffer_take(&lines);
}

int task_start(struct plan *plan, const struct task_rows *rows, uint64_t task,
               struct pattern_values *values, struct strings *variables, struct strings *paths,
               struct error *error)
{
    if (task_start_check(rows, task, error) < 0)
        return -1;
    struct plan added = {0};
    for (size_t i = 0; i < rows->table.count; i++) {
        const struct column *column = &rows->table.columns[i];
        if (!*column->name)
            continue;
        AUTO_FREE char *value = add_column(rows, task, column, values);
        strings_take(variables, text_format(COLUMN_PREFIX "%s=%s", column->name, value));
        if (column_moves_files(column) && *value)
            add_file_rule(column, value, &added, values, paths);
        else if (column->own_name)
            strings_take(variables, text_format("%s=%s", column->own_name, value));
    }
    if (!table_find(&rows->table, ROW_VARIABLE)) {
        AUTO_FREE char *numbers = add_column(rows, task, NULL, values);
        strings_take(variables, text_format(ROW_VARIABLE "=%s", numbers));
    }
    for (size_t i = 0; i < added.count; i++) {
        size_t at = plan->tasks.position + i;
        (void)ARRAY_APPEND(plan->rules, plan->count);
        memmove(&plan->rules[at + 1], &plan->rules[at],
                (plan->count - 1 - at) * sizeof(struct rule));
        plan->rules[at] = added.rules[i];
    }
    free(added.rules);
    return row_rules_apply(plan, rows, task, values, error);
}
