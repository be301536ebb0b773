#include "plan/tasks/sheet_columns.h"

#include "common/plugin_protocol.h"
#include "common/spelling.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct purpose PURPOSES[] = {{"--input-recursive", "input", RULE_IN, true},
                                          {"--input", "input", RULE_IN, false},
                                          {"--output-recursive", "output", RULE_OUT, true},
                                          {"--output", "output", RULE_OUT, false},
                                          {"--env"},
                                          {"--label"}};

char *table_name_after(const char *heading)
{
    AUTO_FREE char *upper = text_copy(heading);
    for (char *at = upper; *at; at++)
        *at = (char)(isalnum((unsigned char)*at) || *at == '_' ? toupper((unsigned char)*at) : ' ');
    AUTO_STRINGS struct strings words = {0};
    strings_split(&words, upper, " ");
    return strings_join(&words, "_");
}

static int read_heading(const char *heading, size_t unnamed[2], struct column *column,
                        struct error *error)
{
    size_t length = strcspn(heading, " =");
    for (size_t i = 0; i < COUNT_OF(PURPOSES); i++)
        if (strlen(PURPOSES[i].flag) == length &&
            strncasecmp(heading, PURPOSES[i].flag, length) == 0)
            column->purpose = &PURPOSES[i];
    const struct purpose *purpose = column->purpose;
    const char *own = heading + length + strspn(heading + length, " =");
    if (purpose && purpose->folder && !*own)
        column->own_name = text_format("%s_%zu", purpose->kind == RULE_IN ? "INPUT" : "OUTPUT",
                                       unnamed[purpose->kind]++);
    else if (purpose && !text_equal(purpose->flag, "--label"))
        column->own_name = text_copy(own);
    column->name = table_name_after(FIRST_OF(column->own_name, purpose ? own : heading));
    if (column->own_name && !text_is_variable_name(column->own_name))
        return error_set(error, "the heading '%s' needs a variable's name", heading);
    if (!purpose && text_starts(heading, "--"))
        return error_set(error, "the heading '%s' is none of --env, --input, --output and --label",
                         heading);
    return 0;
}

static bool have_same_cells(const struct sheet *sheet, size_t left, size_t right)
{
    for (size_t row = 1; row <= sheet->row_count; row++)
        if (!text_equal(sheet_cell(sheet, row, left), sheet_cell(sheet, row, right)))
            return false;
    return true;
}

/* SRA's tables often have both "Sample Name" and "sample_name", which few jobs care about. */
static int settle_names(struct sheet_table *table, struct error *error)
{
    for (size_t i = 0; i < table->count; i++) {
        struct column *column = &table->columns[i];
        bool is_lost = text_equal(column->name, "DIR") && !column->purpose;
        for (size_t j = 0; *column->name && j < table->count; j++) {
            if (j == i || !text_equal(column->name, table->columns[j].name))
                continue;
            if (column->purpose || table->columns[j].purpose)
                return error_set(error, "columns %zu and %zu are both called %s; rename one", i + 1,
                                 j + 1, column->name);
            is_lost = is_lost || !have_same_cells(&table->sheet, i, j);
        }
        if (column->purpose && text_equal(column->name, "DIR"))
            return error_set(error, "the column '%s' cannot become $STAGE_DIR; rename it",
                             table->sheet.headers.items[i]);
        column->lost_name = is_lost ? text_copy(column->name) : NULL;
    }
    bool has_name = false;
    for (struct column *column = table->columns; column < table->columns + table->count; column++) {
        has_name |= *column->name != '\0';
        if (column->lost_name)
            *column->name = '\0';
    }
    return has_name ? 0 : error_set(error, "no heading can become a variable's name; rename them");
}

int table_load(struct sheet_table *table, const char *path, struct error *error)
{
    *table = (struct sheet_table){0};
    if (sheet_load(&table->sheet, path, error) < 0)
        return -1;
    size_t unnamed[2] = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < table->sheet.headers.count; i++)
        result = read_heading(table->sheet.headers.items[i], unnamed,
                              ARRAY_APPEND(table->columns, table->count), error);
    return result < 0 || settle_names(table, error) < 0
               ? error_prefix(error, "%s: line %zu", path, table->sheet.header_line)
               : 0;
}

static bool stands_for(const char *variable, const char *name)
{
    return name && *name &&
           (strcasecmp(name, variable) == 0 ||
            strcasecmp(name, pattern_column_name(variable)) == 0);
}

const struct column *table_find(const struct sheet_table *table, const char *variable)
{
    for (size_t i = 0; i < table->count; i++)
        if (stands_for(variable, table->columns[i].name))
            return &table->columns[i];
    return NULL;
}

bool table_is_row_number(const char *variable)
{
    return strcasecmp(variable, ROW_VARIABLE) == 0;
}

const char *table_cell(const struct sheet_table *table, size_t row, const struct column *column)
{
    return sheet_cell(&table->sheet, row, (size_t)(column - table->columns));
}

int table_refuse_unusable(const struct sheet_table *table, const char *variable,
                          struct error *error)
{
    AUTO_STRINGS struct strings headings = {0};
    for (size_t i = 0; i < table->count && !text_equal(variable, STAGE_DIR_VARIABLE); i++)
        if (stands_for(variable, table->columns[i].lost_name))
            strings_take(&headings,
                         text_format("%zu ('%s')", i + 1, table->sheet.headers.items[i]));
    AUTO_FREE char *list = strings_join(&headings, " and ");
    if (headings.count == 1)
        return error_set(error, "column %s cannot become $STAGE_DIR; rename it to use it", list);
    return headings.count == 0
               ? 0
               : error_set(error, "columns %s differ, so none becomes $%s; rename one to use them",
                           list, variable);
}

int table_suggest(const struct sheet_table *table, const char *typed, struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    struct spelling spelling = {.typed = typed};
    for (size_t i = 0; i < table->count; i++) {
        if (!*table->columns[i].name)
            continue;
        char *lower = text_lower(text_copy(table->columns[i].name));
        strings_take(&names, lower);
        spelling_offer(&spelling, lower);
    }
    AUTO_FREE char *list = strings_join(&names, ", ");
    error_append(error, " (%.400s)", list);
    for (size_t i = 0; i < names.count; i++) {
        size_t length = strlen(names.items[i]);
        if (strncasecmp(typed, names.items[i], length) == 0 && typed[length] == '_')
            return error_append(error, "; did you mean ${%s}%s?", names.items[i], typed + length);
    }
    return spelling_hint(&spelling, error);
}

bool column_moves_files(const struct column *column)
{
    return column->purpose && column->purpose->folder;
}

void table_free(struct sheet_table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        free(table->columns[i].name);
        free(table->columns[i].own_name);
        free(table->columns[i].lost_name);
    }
    free(table->columns);
    sheet_free(&table->sheet);
}
