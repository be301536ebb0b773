/* The target for sample sheets. */
#include "plan/tasks/sheet.h"

#include "fuzz.h"
#include "plan/tasks/tasks.h"
#include "plans.h"

#define SHEET "sheet.csv"
#define COLUMNS 3

/* dsub's columns add rules, and others can be named in them. */
static void check_first_task(void)
{
    struct plan plan = {0};
    struct pattern_values values = {0};
    AUTO_STRINGS struct strings variables = {0};
    AUTO_STRINGS struct strings paths = {0};
    struct error error;
    strings_add(&values.overrides, "SLURM_ARRAY_TASK_ID=1");
    if (tasks_declare(&plan, SHEET, &error) < 0)
        REQUIRE(strstr(error.text, SHEET));
    else if (tasks_apply(&plan, &values, &variables, &paths, &error) == 0)
        require_confined(&plan, &values);
    for (size_t i = 0; i < variables.count; i++) {
        AUTO_FREE char *name = text_slice(variables.items[i], strcspn(variables.items[i], "="));
        REQUIRE(text_is_variable_name(name));
    }
    strings_free(&values.overrides);
    strings_free(&values.columns);
    plan_free(&plan);
}

static void add_cell(struct buffer *table, char separator, const char *cell)
{
    buffer_add(table, (char[]){separator, '"'}, 2);
    for (; *cell; cell++)
        buffer_add(table, (char[]){*cell, *cell}, *cell == '"' ? 2 : 1);
    buffer_add_char(table, '"');
}

/* A well-formed table is read as it was written, whatever its cells hold. */
static void check_as_cells(const char *text, char separator)
{
    AUTO_STRINGS struct strings cells = {0};
    AUTO_BUFFER struct buffer table = {0};
    strings_split(&cells, text, "|");
    buffer_add_format(&table, "id%ca%cb%cc", separator, separator, separator);
    for (size_t i = 0; i < cells.count; i++) {
        if (i % COLUMNS == 0)
            buffer_add_format(&table, "\nrow%zu", i / COLUMNS);
        add_cell(&table, separator, cells.items[i]);
    }
    fuzz_write_file(SHEET, &table);
    struct sheet sheet;
    struct error error;
    if (sheet_load(&sheet, SHEET, &error) < 0) {
        REQUIRE(cells.count == 0 || strstr(error.text, "UTF-8"));
    } else {
        REQUIRE(sheet.headers.count == COLUMNS + 1 &&
                sheet.row_count == (cells.count + COLUMNS - 1) / COLUMNS);
        for (size_t i = 0; i < cells.count; i++)
            REQUIRE(text_equal(sheet_cell(&sheet, i / COLUMNS + 1, i % COLUMNS + 1),
                               text_trim(cells.items[i])));
    }
    sheet_free(&sheet);
}

void fuzz_sheet(const struct buffer *input)
{
    fuzz_write_file(SHEET, input);
    check_first_task();
    check_as_cells(input->data, ",;\t"[input->length % 3]);
}
