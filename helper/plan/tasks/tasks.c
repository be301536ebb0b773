#include "plan/tasks/tasks.h"

#include "common/path.h"
#include "common/slurm/slurm_config.h"
#include "plan/location.h"
#include "plan/tasks/row_rules.h"
#include "plan/tasks/task_start.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <unistd.h>

#define OFFSET ",offset="
#define GROUP ",group="
#define DEFAULT_ARRAY_SIZE 1001

/* Cuts the option out of `text`, and returns its value or NULL. */
static char *take_option(char *text, const char *key)
{
    char *start = strcasestr(text, key);
    if (!start)
        return NULL;
    const char *end = strchrnul(start + 1, ',');
    char *value = text_slice(start + strlen(key), (size_t)(end - start) - strlen(key));
    memmove(start, end, strlen(end) + 1);
    return value;
}

int tasks_declare(struct plan *plan, const char *value, struct error *error)
{
    AUTO_FREE char *typed = text_copy(value);
    AUTO_FREE char *offset = take_option(typed, OFFSET);
    text_replace(&plan->tasks.group, take_option(typed, GROUP));
    AUTO_FREE char *expanded = path_expand_home(typed);
    AUTO_FREE char *here = getcwd(NULL, 0);
    plan->tasks.offset = plan->tasks.fingerprint = 0;
    if (offset && !text_to_number(offset, &plan->tasks.offset))
        return error_set(error, "--stage-tasks: offset= is the number of tasks to pass over");
    const char *comma = strrchr(typed, ',');
    if (!*typed ||
        (comma && (strchr(comma, '=') || plan->tasks.group) && access(expanded, F_OK) < 0))
        return error_set(error, "--stage-tasks takes FILE, FILE" OFFSET "N or FILE" GROUP "COLUMN");
    if (location_scheme_length(typed))
        return error_set(error, "--stage-tasks: the sheet must be a file that the nodes can read");
    text_replace(&plan->tasks.path, path_absolute(here ? here : "/", expanded));
    plan->tasks.position = plan->count;
    struct task_rows rows;
    int result = task_rows_load(&rows, &plan->tasks, error);
    plan->tasks.fingerprint = rows.table.sheet.fingerprint;
    task_rows_free(&rows);
    return result < 0 ? error_prefix(error, "--stage-tasks") : 0;
}

/* Only for advice: this machine may have no slurm.conf. */
static uint64_t highest_task(void)
{
    AUTO_FREE char *text = slurm_config_value("MaxArraySize");
    uint64_t size;
    return (text_to_number(text, &size) && size > 1 ? size : DEFAULT_ARRAY_SIZE) - 1;
}

static int suggest_array(const struct plan *plan, const struct task_rows *rows, struct error *error)
{
    uint64_t left = rows->count;
    uint64_t highest = highest_task();
    error_append(error, "; use --array=1-%" PRIu64, MIN(left, highest));
    return left <= highest ? -1
                           : error_append(error,
                                          ", the most that MaxArraySize allows, then submit again "
                                          "with --stage-tasks=FILE" OFFSET "%" PRIu64,
                                          plan->tasks.offset + highest);
}

static int check_task(const struct plan *plan, const struct task_rows *rows, uint64_t task,
                      struct error *error)
{
    uint64_t left = rows->count;
    if (task >= 1 && task <= left)
        return 0;
    const char *noun = rows->group ? "group" : "row";
    if (left == 0)
        return error_set(error, "%s has only %zu %ss; lower offset=", plan->tasks.path, rows->total,
                         noun);
    if (task == 0)
        error_set(error, "the %ss of %s count from 1, so task 0 has none", noun, plan->tasks.path);
    else
        error_set(error, "%s has %" PRIu64 " %s%s%s, so task %" PRIu64 " has none",
                  plan->tasks.path, left, noun, left == 1 ? "" : "s",
                  plan->tasks.offset ? " after the offset" : "", task);
    if (task == left + 1 && !rows->group && rows->table.sheet.header_line)
        error_append(error, " (line %zu is the header)", rows->table.sheet.header_line);
    return suggest_array(plan, rows, error);
}

static int check_array(const struct plan *plan, const struct task_rows *rows, const char *array,
                       struct strings *remarks, struct error *error)
{
    if (!*array) {
        error_set(error, "--stage-tasks needs a job array");
        return rows->count ? suggest_array(plan, rows, error) : check_task(plan, rows, 1, error);
    }
    AUTO_FREE struct array_range *ranges = NULL;
    size_t count = array_ranges(array, &ranges);
    uint64_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        if (check_task(plan, rows, ranges[i].first, error) < 0 ||
            check_task(plan, rows, ranges[i].last, error) < 0)
            return -1;
        highest = MAX(highest, ranges[i].last);
    }
    if (highest > highest_task()) {
        struct error advice;
        error_set(&advice, "warning: Slurm may refuse task %" PRIu64, highest);
        suggest_array(plan, rows, &advice);
        strings_add(remarks, advice.text);
    }
    return 0;
}

static int check_variable(const struct sheet_table *table, const char *name, const char *exported,
                          struct error *error)
{
    if (table_refuse_unusable(table, name, error) < 0)
        return -1;
    if (getenv(name) || text_starts(name, "SLURM") || table_is_row_number(name) ||
        (exported && strstr(exported, name)) || table_find(table, name))
        return 0;
    error_set(error, "$%s is neither set nor a column of the sheet", name);
    return table_suggest(table, pattern_column_name(name), error);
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

static int check_rules(const struct plan *plan, const struct task_rows *rows, const char *exported,
                       bool *names_column, struct error *error)
{
    for (size_t i = 0; i < plan->count; i++) {
        AUTO_STRINGS struct strings names = {0};
        struct rule expanded;
        int result = rule_expand(
            &plan->rules[i], &(struct pattern_values){.placeholders = true, .mentioned = &names},
            &expanded, error);
        rule_free(&expanded);
        for (size_t j = 0; result == 0 && j < names.count; j++) {
            result = check_variable(&rows->table, names.items[j], exported, error);
            *names_column |= table_find(&rows->table, names.items[j]) != NULL;
        }
        if (result == 0 && plan->tasks.offset > 0 && relies_on_task_number(&plan->rules[i]))
            result = error_set(
                error, "with offset=, %%a is the same for different rows; use $" ROW_VARIABLE
                       " or a column");
        if (result < 0)
            return rule_blame(&plan->rules[i], error);
    }
    return 0;
}

static int check_cells(const struct plan *plan, const struct task_rows *rows, const char *text,
                       struct error *error)
{
    struct array array;
    array_parse(&array, text);
    int result = row_rules_check(plan, rows, &array, error);
    for (size_t i = 0; result == 0 && i < array.count; i++)
        result = task_start_check(rows, array.tasks[i], error);
    array_free(&array);
    return result < 0 ? error_prefix(error, "%s", plan->tasks.path) : 0;
}

/* In a list of plain words, only a rule that names the first shows that it is a heading. */
static void describe_header(const char *path, const struct sheet_table *table, bool names_column,
                            struct strings *remarks)
{
    const struct sheet *sheet = &table->sheet;
    bool may_be_list = table->count == 1 && !table->columns[0].purpose;
    if (!sheet->header_line && !names_column)
        strings_take(
            remarks,
            text_format("%s has no header, so each line (%zu in all) is a task's $" LIST_HEADING
                        ", and $STAGE_ITEM in the script",
                        path, sheet->row_count));
    else if (sheet->header_line && (sheet->skipped_title || (may_be_list && !names_column)))
        strings_take(
            remarks,
            text_format("%s: taking line %zu as the header (%.40s%s), with %zu rows below it", path,
                        sheet->header_line, sheet->headers.items[0],
                        table->count > 1 ? ", ..." : "", sheet->row_count));
    for (size_t i = 0; i < table->count; i++) {
        const char *lost = table->columns[i].lost_name;
        AUTO_FREE char *variable = !lost ? NULL
                                   : text_equal(lost, "DIR")
                                       ? text_copy("dir")
                                       : text_format(COLUMN_PREFIX "%s", lost);
        struct error why;
        if (!variable || table_refuse_unusable(table, variable, &why) == 0)
            continue;
        AUTO_FREE char *remark = text_format("warning: %s: %s", path, why.text);
        if (!strings_contain(remarks, remark))
            strings_add(remarks, remark);
    }
}

/* dsub promises no order, so its files often have the column that signals the end first. */
static void describe_order(const struct plan *plan, const struct sheet_table *table,
                           struct strings *remarks)
{
    AUTO_STRINGS struct strings outputs = {0};
    bool has_column = false;
    for (size_t i = 0; i <= plan->count; i++) {
        for (size_t j = 0; i == plan->tasks.position && j < table->count; j++) {
            const struct column *column = &table->columns[j];
            if (column_moves_files(column) && column->purpose->kind == RULE_OUT) {
                strings_take(&outputs, text_format("$%s", column->own_name));
                has_column = true;
            }
        }
        if (i < plan->count && plan->rules[i].kind == RULE_OUT)
            strings_add(&outputs, plan->rules[i].path);
    }
    AUTO_FREE char *list = strings_join(&outputs, ", ");
    if (has_column && outputs.count > 1)
        strings_take(remarks, text_format("outputs land in this order: %.1000s; one that says that "
                                          "the task is done belongs last",
                                          list));
}

int tasks_check(const struct plan *plan, const char *array, const char *exported,
                struct strings *remarks, struct error *error)
{
    if (!plan->tasks.path)
        return 0;
    struct task_rows rows;
    bool names_column = false;
    bool good = task_rows_load(&rows, &plan->tasks, error) == 0 &&
                (!array || check_array(plan, &rows, array, remarks, error) == 0) &&
                check_rules(plan, &rows, exported, &names_column, error) == 0 &&
                check_cells(plan, &rows, array, error) == 0;
    if (good) {
        describe_header(plan->tasks.path, &rows.table, names_column, remarks);
        describe_order(plan, &rows.table, remarks);
    }
    task_rows_free(&rows);
    return good ? 0 : -1;
}

int tasks_apply(struct plan *plan, struct pattern_values *values, struct strings *variables,
                struct strings *paths, struct error *error)
{
    if (!plan->tasks.path)
        return 0;
    struct task_rows rows;
    uint64_t task = 0;
    int result = task_rows_load(&rows, &plan->tasks, error);
    if (result == 0 && !text_to_number(pattern_variable(values, "SLURM_ARRAY_TASK_ID"), &task))
        result = check_array(plan, &rows, "", NULL, error);
    if (result == 0 && (result = check_task(plan, &rows, task, error)) == 0)
        result = task_start(plan, &rows, task, values, variables, paths, error);
    task_rows_free(&rows);
    return result;
}
