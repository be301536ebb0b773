#include "plan/tasks/task_rows.h"

#include "common/u64_map.h"

#include <iconv.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Without what people vary by mistake: letter case, accents, the width of letters, a final dot. */
static char *plain_form(iconv_t to_ascii, const char *value)
{
    size_t left = strlen(value);
    size_t room = 4 * left;
    char *plain = memory_new(room + 1);
    if (iconv(to_ascii, &(char *){(char *)value}, &left, &(char *){plain}, &room) == (size_t)-1 ||
        strchr(plain, '?'))
        text_replace(&plain, text_copy(value));
    if (text_ends(plain, "."))
        plain[strlen(plain) - 1] = '\0';
    return text_lower(plain);
}

/* Finds the first row with this row's value. One that is nearly alike would split a sample. */
static int find_first(const struct task_rows *rows, size_t row, iconv_t to_ascii,
                      struct u64_map *first_rows, size_t *first, struct error *error)
{
    const struct sheet *sheet = &rows->table.sheet;
    const char *value = table_cell(&rows->table, row, rows->group);
    if (!*value)
        return error_set(error, "the column is empty on line %zu", sheet_line(sheet, row));
    AUTO_FREE char *plain = plain_form(to_ascii, value);
    uint64_t key = text_hash(plain, strlen(plain), 0);
    if (!u64_map_get(first_rows, key))
        u64_map_put(first_rows, key, row);
    *first = u64_map_get(first_rows, key);
    const char *other = table_cell(&rows->table, *first, rows->group);
    return text_equal(value, other)
               ? 0
               : error_set(error,
                           "'%.100s' on line %zu and '%.100s' on line %zu are nearly alike; spell "
                           "them the same for one task, or set them further apart for two",
                           other, sheet_line(sheet, *first), value, sheet_line(sheet, row));
}

/* Numbers the values from 1, as they first appear, and counts the rows of each in `starts`. */
static int number_values(struct task_rows *rows, size_t *numbers, struct error *error)
{
    /* iconv takes its table of plain letters from the locale. */
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(unicode);
    iconv_t to_ascii = iconv_open("ASCII//TRANSLIT", "UTF-8");
    struct u64_map first_rows = {0};
    int result = 0;
    rows->total = 0;
    for (size_t row = 1, first = 0; result == 0 && row <= rows->table.sheet.row_count; row++) {
        if ((result = find_first(rows, row, to_ascii, &first_rows, &first, error)) < 0)
            break;
        numbers[row] = first == row ? ++rows->total : numbers[first];
        if (++rows->starts[numbers[row] - 1] > MOST_ROWS_OF_A_TASK)
            result = error_set(error, "more than %d rows have the value '%.100s'",
                               MOST_ROWS_OF_A_TASK, table_cell(&rows->table, row, rows->group));
    }
    u64_map_free(&first_rows);
    iconv_close(to_ascii);
    uselocale(before);
    if (unicode)
        freelocale(unicode);
    return result;
}

static int find_groups(struct task_rows *rows, const char *heading, struct error *error)
{
    size_t count = rows->table.sheet.row_count;
    AUTO_FREE char *name = table_name_after(heading);
    if (table_refuse_unusable(&rows->table, name, error) < 0)
        return -1;
    if (!(rows->group = table_find(&rows->table, name))) {
        error_set(error, "it is not a column of the sheet");
        return table_suggest(&rows->table, heading, error);
    }
    for (size_t i = 0; i < rows->table.count; i++)
        if (column_moves_files(&rows->table.columns[i]))
            return error_set(error,
                             "dsub's column '%s' is one path for each task; rename it, and "
                             "name it in a rule",
                             rows->table.sheet.headers.items[i]);
    AUTO_FREE size_t *numbers = memory_new((count + 1) * sizeof(*numbers));
    rows->starts = memory_new((count + 1) * sizeof(*rows->starts));
    rows->order = memory_new(count * sizeof(*rows->order));
    if (number_values(rows, numbers, error) < 0)
        return -1;
    /* `starts` holds each task's size, then its end, and at last its start. */
    for (size_t i = 0; i <= rows->total; i++) {
        rows->largest = MAX(rows->largest, rows->starts[i]);
        rows->starts[i] += i ? rows->starts[i - 1] : 0;
    }
    for (size_t row = count; row > 0; row--)
        rows->order[--rows->starts[numbers[row] - 1]] = row;
    return 0;
}

int task_rows_load(struct task_rows *rows, const struct tasks *tasks, struct error *error)
{
    *rows = (struct task_rows){.largest = 1};
    int result = table_load(&rows->table, tasks->path, error);
    uint64_t found = rows->table.sheet.fingerprint;
    if (found && tasks->fingerprint && found != tasks->fingerprint)
        return error_set(error,
                         "%s has changed since the job was submitted; restore it, or submit again",
                         tasks->path);
    if (result < 0)
        return -1;
    rows->total = rows->table.sheet.row_count;
    if (tasks->group && find_groups(rows, tasks->group, error) < 0)
        return error_prefix(error, "%s: group=%s", tasks->path, tasks->group);
    rows->count = rows->total - MIN(rows->total, tasks->offset);
    return 0;
}

size_t task_rows_get(const struct task_rows *rows, uint64_t task, size_t place)
{
    if (task == 0 || task > rows->count)
        return 0;
    size_t number = task + (rows->total - rows->count);
    if (!rows->group)
        return place == 0 ? number : 0;
    size_t at = rows->starts[number - 1] + place;
    return at < rows->starts[number] ? rows->order[at] : 0;
}

void task_rows_free(struct task_rows *rows)
{
    table_free(&rows->table);
    free(rows->starts);
    free(rows->order);
}
