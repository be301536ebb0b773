#include "plan/tasks/tasks.h"

#include "common/path.h"
#include "common/slurm/slurm_config.h"
#include "common/spelling.h"
#include "plan/glob.h"
#include "plan/location.h"
#include "plan/tasks/array.h"
#include "plan/tasks/sheet_columns.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <unistd.h>

#define OFFSET ",offset="
#define ROW "ROW"
#define LONGEST_VALUE 65536
#define DEFAULT_ARRAY_SIZE 1001

int tasks_declare(struct plan *plan, const char *value, struct error *error)
{
    const char *offset = strcasestr(value, OFFSET);
    AUTO_FREE char *typed = text_slice(value, offset ? (size_t)(offset - value) : strlen(value));
    AUTO_FREE char *expanded = path_expand_home(typed);
    AUTO_FREE char *here = getcwd(NULL, 0);
    plan->tasks.offset = 0;
    if (offset && !text_to_number(offset + strlen(OFFSET), &plan->tasks.offset))
        return error_set(error, "--stage-tasks: offset= is the number of rows to pass over");
    const char *comma = strrchr(typed, ',');
    if (!*typed || (comma && strchr(comma, '=') && access(expanded, F_OK) < 0))
        return error_set(error, "--stage-tasks takes FILE or FILE" OFFSET "N");
    if (location_scheme_length(typed))
        return error_set(error, "--stage-tasks: the sheet must be a file that the nodes can read");
    text_replace(&plan->tasks.path, path_absolute(here ? here : "/", expanded));
    plan->tasks.position = plan->count;
    struct sheet_table table;
    int result = table_load(&table, plan->tasks.path, error);
    plan->tasks.fingerprint = table.sheet.fingerprint;
    table_free(&table);
    return result < 0 ? error_prefix(error, "--stage-tasks") : 0;
}

static uint64_t rows_left(const struct plan *plan, const struct sheet_table *table)
{
    return table->sheet.row_count - MIN(table->sheet.row_count, plan->tasks.offset);
}

/* Only for advice: this machine may have no slurm.conf. */
static uint64_t highest_task(void)
{
    AUTO_FREE char *text = slurm_config_value("MaxArraySize");
    uint64_t size;
    return (text_to_number(text, &size) && size > 1 ? size : DEFAULT_ARRAY_SIZE) - 1;
}

static int suggest_array(const struct plan *plan, const struct sheet_table *table,
                         struct error *error)
{
    uint64_t left = rows_left(plan, table);
    uint64_t highest = highest_task();
    error_append(error, "; use --array=1-%" PRIu64, MIN(left, highest));
    return left <= highest ? -1
                           : error_append(error,
                                          ", the most that MaxArraySize allows, then submit again "
                                          "with --stage-tasks=FILE" OFFSET "%" PRIu64,
                                          plan->tasks.offset + highest);
}

static int check_task(const struct plan *plan, const struct sheet_table *table, uint64_t task,
                      struct error *error)
{
    uint64_t left = rows_left(plan, table);
    if (task >= 1 && task <= left)
        return 0;
    if (left == 0)
        return error_set(error, "%s has only %zu rows; lower offset=", plan->tasks.path,
                         table->sheet.row_count);
    if (task == 0)
        error_set(error, "the rows of %s count from 1, so task 0 has none", plan->tasks.path);
    else
        error_set(error, "%s has %" PRIu64 " row%s%s, so task %" PRIu64 " has none",
                  plan->tasks.path, left, left == 1 ? "" : "s",
                  plan->tasks.offset ? " after the offset" : "", task);
    return suggest_array(plan, table, error);
}

static int check_array(const struct plan *plan, const struct sheet_table *table, const char *array,
                       struct strings *remarks, struct error *error)
{
    if (!*array) {
        error_set(error, "--stage-tasks needs a job array");
        return rows_left(plan, table) ? suggest_array(plan, table, error)
                                      : check_task(plan, table, 1, error);
    }
    AUTO_FREE struct array_range *ranges = NULL;
    size_t count = array_ranges(array, &ranges);
    uint64_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        if (check_task(plan, table, ranges[i].first, error) < 0 ||
            check_task(plan, table, ranges[i].last, error) < 0)
            return -1;
        highest = MAX(highest, ranges[i].last);
    }
    if (highest > highest_task()) {
        struct error advice;
        error_set(&advice, "warning: Slurm may refuse task %" PRIu64, highest);
        suggest_array(plan, table, &advice);
        strings_add(remarks, advice.text);
    }
    return 0;
}

static int check_variable(const struct sheet_table *table, const char *name, const char *exported,
                          struct error *error)
{
    const char *bare = pattern_column_name(name);
    if (getenv(name) || text_starts(name, "SLURM") || text_equal(name, COLUMN_PREFIX ROW) ||
        (exported && strstr(exported, name)))
        return 0;
    for (size_t i = 0; i < table->count; i++)
        if (strcasecmp(table->columns[i].name, bare) == 0)
            return 0;
    AUTO_STRINGS struct strings names = {0};
    struct spelling spelling = {.typed = bare};
    for (size_t i = 0; i < table->count; i++) {
        if (!*table->columns[i].name)
            continue;
        char *lower = text_copy(table->columns[i].name);
        for (char *at = lower; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        strings_take(&names, lower);
        spelling_offer(&spelling, lower);
    }
    AUTO_FREE char *list = strings_join(&names, ", ");
    error_set(error, "$%s is neither set nor a column of the sheet (%.400s)", name, list);
    for (size_t i = 0; i < names.count; i++) {
        size_t length = strlen(names.items[i]);
        if (strncasecmp(bare, names.items[i], length) == 0 && bare[length] == '_')
            return error_append(error, "; did you mean ${%s}%s?", names.items[i], bare + length);
    }
    return spelling_hint(&spelling, error);
}

/* With an offset, several arrays have the same task numbers. */
static bool relies_on_task_number(const struct rule *rule)
{
    const char *target = rule->kind == RULE_DONE  ? rule->path
                         : rule->kind == RULE_OUT ? rule_option(rule, OPTION_TO)
                                                  : NULL;
    bool by_task = false;
    for (const char *at = target; at && (at = strchr(at, '%')) && at[1]; at += 2) {
        char letter = at[1 + strspn(at + 1, "{" DIGITS)];
        if (letter == 'A' || letter == 'j')
            return false;
        by_task |= letter == 'a';
    }
    return by_task && !strchr(target, '$');
}

static int check_rules(const struct plan *plan, const struct sheet_table *table,
                       const char *exported, struct error *error)
{
    for (size_t i = 0; i < plan->count; i++) {
        AUTO_STRINGS struct strings names = {0};
        struct rule expanded;
        int result = rule_expand(
            &plan->rules[i], &(struct pattern_values){.placeholders = true, .mentioned = &names},
            &expanded, error);
        rule_free(&expanded);
        for (size_t j = 0; result == 0 && j < names.count; j++)
            result = check_variable(table, names.items[j], exported, error);
        if (result == 0 && plan->tasks.offset > 0 && relies_on_task_number(&plan->rules[i]))
            result = error_set(
                error, "with offset=, %%a is the same for different rows; use $" COLUMN_PREFIX ROW
                       " or a column");
        if (result < 0)
            return rule_blame(&plan->rules[i], error);
    }
    return 0;
}

int tasks_check(const struct plan *plan, const char *array, const char *exported,
                struct strings *remarks, struct error *error)
{
    if (!plan->tasks.path)
        return 0;
    struct sheet_table table;
    bool good = table_load(&table, plan->tasks.path, error) == 0 &&
                (!array || check_array(plan, &table, array, remarks, error) == 0) &&
                check_rules(plan, &table, exported, error) == 0;
    if (good && table.sheet.skipped_title)
        strings_take(remarks,
                     text_format("%s: taking line %zu as the header, with %zu rows below it",
                                 plan->tasks.path, table.sheet.header_line, table.sheet.row_count));
    table_free(&table);
    return good ? 0 : -1;
}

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

static int apply_row(struct plan *plan, const struct sheet_table *table, size_t row,
                     struct pattern_values *values, struct strings *variables,
                     struct strings *paths, struct error *error)
{
    struct plan added = {0};
    strings_take(variables, text_format(COLUMN_PREFIX ROW "=%zu", row));
    int result = 0;
    for (size_t i = 0; i < table->count; i++) {
        const struct column *column = &table->columns[i];
        const char *value = sheet_cell(&table->sheet, row, i);
        if (strlen(value) > LONGEST_VALUE)
            result = error_set(error, "in row %zu, %s is longer than %d bytes", row, column->name,
                               LONGEST_VALUE);
        if (!*column->name)
            continue;
        strings_take(&values->columns, text_format("%s=%s", column->name, value));
        strings_take(variables, text_format(COLUMN_PREFIX "%s=%s", column->name, value));
        if (column->own_name && column->purpose->folder && *value)
            add_file_rule(column, value, &added, values, paths);
        else if (column->own_name)
            strings_take(variables, text_format("%s=%s", column->own_name, value));
    }
    strings_take(&values->columns, text_format(COLUMN_PREFIX ROW "=%zu", row));
    for (size_t i = 0; i < added.count; i++) {
        size_t at = plan->tasks.position + i;
        (void)ARRAY_APPEND(plan->rules, plan->count);
        memmove(&plan->rules[at + 1], &plan->rules[at],
                (plan->count - 1 - at) * sizeof(struct rule));
        plan->rules[at] = added.rules[i];
    }
    free(added.rules);
    return result;
}

int tasks_apply(struct plan *plan, struct pattern_values *values, struct strings *variables,
                struct strings *paths, struct error *error)
{
    if (!plan->tasks.path)
        return 0;
    struct sheet_table table;
    uint64_t task = 0;
    int result = table_load(&table, plan->tasks.path, error);
    if (table.sheet.fingerprint && table.sheet.fingerprint != plan->tasks.fingerprint)
        result = error_set(
            error, "%s has changed since the job was submitted; restore it, or submit again",
            plan->tasks.path);
    else if (result == 0 && !text_to_number(pattern_variable(values, "SLURM_ARRAY_TASK_ID"), &task))
        result = check_array(plan, &table, "", NULL, error);
    if (result == 0 && (result = check_task(plan, &table, task, error)) == 0)
        result =
            apply_row(plan, &table, task + plan->tasks.offset, values, variables, paths, error);
    table_free(&table);
    return result;
}
