#include "plan/tasks/sheet_columns.h"

#include "plan/location.h"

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

static char *name_after(const char *heading)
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
    column->name = name_after(FIRST_OF(column->own_name, purpose ? own : heading));
    if (column->own_name && !text_is_variable_name(column->own_name))
        return error_set(error, "the heading '%s' needs a variable's name", heading);
    if (!purpose && text_starts(heading, "--"))
        return error_set(error, "the heading '%s' is none of --env, --input, --output and --label",
                         heading);
    if (*heading == '/' || location_scheme_length(heading) || text_made_of(heading, DIGITS "."))
        return error_set(error,
                         "'%s' looks like data; start the sheet with a line that names its columns",
                         heading);
    if (text_equal(column->name, "DIR") || (*heading && !*column->name))
        return error_set(error, "the column '%s' cannot become " COLUMN_PREFIX "%s; rename it",
                         heading, column->name);
    return 0;
}

int table_load(struct sheet_table *table, const char *path, struct error *error)
{
    *table = (struct sheet_table){0};
    if (sheet_load(&table->sheet, path, error) < 0)
        return -1;
    size_t unnamed[2] = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < table->sheet.headers.count; i++) {
        struct column *column = ARRAY_APPEND(table->columns, table->count);
        result = read_heading(table->sheet.headers.items[i], unnamed, column, error);
        for (size_t j = 0; result == 0 && j < i; j++)
            if (*column->name && text_equal(column->name, table->columns[j].name))
                result = error_set(error, "columns %zu and %zu are both called %s; rename one",
                                   j + 1, i + 1, column->name);
    }
    return result < 0 ? error_prefix(error, "%s: line %zu", path, table->sheet.header_line) : 0;
}

void table_free(struct sheet_table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        free(table->columns[i].name);
        free(table->columns[i].own_name);
    }
    free(table->columns);
    sheet_free(&table->sheet);
}
