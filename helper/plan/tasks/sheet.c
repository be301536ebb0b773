#include "plan/tasks/sheet.h"

#include "common/io.h"
#include "common/units.h"
#include "plan/tasks/heading.h"
#include "plan/tasks/sheet_sections.h"

#include <csv.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define LARGEST_SHEET (256 * MIB)
#define MOST_COLUMNS 1000
#define MOST_ROWS 5000000
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* Where two fit equally well, the earlier is likelier to be meant. */
#define SEPARATORS "\t;,"
#define SAMPLE_SIZE (256 * KIB)
#define ROWS_LIKE_HEADER 20

struct reader {
    struct sheet *sheet;
    struct sheet_row row;
    size_t column;
    size_t line;
    bool after_return;
};

static void take_cell(void *bytes, size_t length, void *context)
{
    struct reader *reader = context;
    struct sheet *sheet = reader->sheet;
    AUTO_FREE char *copy = text_slice(bytes ? bytes : "", length);
    const char *cell = text_trim(copy);
    if (reader->column == 0)
        reader->row = (struct sheet_row){sheet->cell_count, 0, reader->line};
    for (const char *at = cell; (at = strchr(at, '\n')); at++)
        reader->line++;
    reader->column++;
    if (*cell)
        reader->row.width = reader->column;
    if (reader->column > MOST_COLUMNS + 1)
        return;
    *ARRAY_APPEND(sheet->cells, sheet->cell_count) = (uint32_t)sheet->text.length;
    buffer_add(&sheet->text, cell, strlen(cell) + 1);
}

static void end_row(int terminator, void *context)
{
    struct reader *reader = context;
    struct sheet *sheet = reader->sheet;
    /* A table that was copied from a README may still have the lines that fence it. */
    bool is_fence = reader->column > 0 && reader->row.width == 1 &&
                    text_starts(sheet->text.data + sheet->cells[reader->row.first_cell], "```");
    if (reader->column > 0 && reader->row.width > 0 && !is_fence)
        *ARRAY_APPEND(sheet->rows, sheet->all_rows) = reader->row;
    reader->line += !(terminator == '\n' && reader->after_return && reader->column == 0);
    reader->after_return = terminator == '\r';
    reader->column = 0;
}

/* Returns the line of a quote that is never closed, or 0. */
static size_t split(struct sheet *sheet, const char *text, size_t length, char separator)
{
    struct reader reader = {sheet, .line = 1};
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)separator);
    csv_set_blk_size(&parser, MIB);
    for (size_t at = 0; at < length && sheet->all_rows <= MOST_ROWS; at += SAMPLE_SIZE)
        csv_parse(&parser, text + at, MIN(length - at, SAMPLE_SIZE), take_cell, end_row, &reader);
    csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
    bool whole = csv_fini(&parser, take_cell, end_row, &reader) == 0;
    csv_free(&parser);
    return whole ? 0 : reader.line;
}

static const char *cell_of(const struct sheet *sheet, const struct sheet_row *row, size_t column)
{
    return column < MIN(row->width, MOST_COLUMNS + 1)
               ? sheet->text.data + sheet->cells[row->first_cell + column]
               : "";
}

/* Of a sheet with [Sections], only the rows of the one that lists the samples stay. */
static int keep_samples(struct sheet *sheet, struct error *error)
{
    AUTO_FREE struct section *sections = NULL;
    size_t count = 0;
    for (size_t i = 0; i < sheet->all_rows; i++) {
        const char *first = cell_of(sheet, &sheet->rows[i], 0);
        if (sheet->rows[i].width == 1 && *first == '[' && text_ends(first, "]"))
            *ARRAY_APPEND(sections, count) = (struct section){first, sheet->rows[i].line, i + 1};
        else if (count > 0)
            sections[count - 1].row_count++;
    }
    const struct section *chosen;
    if (sheet_sections_choose(sections, count, &chosen, error) < 0)
        return -1;
    if (chosen) {
        sheet->all_rows = chosen->row_count;
        memmove(sheet->rows, sheet->rows + chosen->first_row,
                sheet->all_rows * sizeof(*sheet->rows));
        sheet->skipped_title = true;
    }
    return 0;
}

/* The width that most rows have. Single cells count only if all are. */
static size_t usual_width(const struct sheet *sheet)
{
    size_t counts[MOST_COLUMNS + 1] = {0};
    size_t usual = 1;
    size_t rows = 0;
    for (size_t i = 0; i < sheet->all_rows; i++) {
        size_t width = MIN(sheet->rows[i].width, MOST_COLUMNS);
        if (width > 1 && (++counts[width] > rows || (counts[width] == rows && width > usual)))
            rows = counts[usual = width];
    }
    return usual;
}

/* R's write.table parts quoted headings by spaces. */
static bool is_spaced(const char *text)
{
    const char *end = *text == '"' ? strchr(text + 1, '"') : NULL;
    return end && text_starts(end, "\" \"");
}

/* Quoted text does not count, whichever separator it follows. */
static size_t count_split_rows(const char *text, size_t length, char separator)
{
    size_t rows = 0;
    bool is_split = false;
    bool is_quoted = false;
    bool may_open_quote = true;
    for (const char *at = text; at < text + length; at++) {
        if (*at == '"' && (is_quoted || may_open_quote)) {
            is_quoted = !is_quoted;
        } else if (!is_quoted) {
            rows += *at == separator && !is_split;
            is_split = (is_split || *at == separator) && !strchr("\r\n", *at);
            may_open_quote = *at == ' ' ? may_open_quote : strchr(SEPARATORS "\r\n", *at) != NULL;
        }
    }
    return rows;
}

/* One heading above cells that each hold several paths, as in ENA's reports. */
static bool is_one_column_of_lists(const char *text)
{
    size_t heading = strcspn(text, SEPARATORS " \r\n");
    if (!strchr("\r\n", text[heading]))
        return false;
    const char *row = text + heading + strspn(text + heading, "\r\n");
    size_t first = strcspn(row, SEPARATORS "\r\n");
    return row[first] == ';' && memchr(row, '/', first) &&
           memchr(row + first, '/', strcspn(row + first + 1, SEPARATORS "\r\n"));
}

/* The one that splits most rows. Excel may name it in a first line. */
static char choose_separator(const char *text, size_t length)
{
    if (strncasecmp(text, "sep=", 4) == 0 && text[4] && strchr("\r\n", text[5]))
        return text[4];
    if (is_spaced(text))
        return ' ';
    if (is_one_column_of_lists(text))
        return '\t';
    char best = ',';
    size_t best_rows = 0;
    for (const char *separator = SEPARATORS; *separator; separator++) {
        size_t rows = count_split_rows(text, MIN(length, SAMPLE_SIZE), *separator);
        if (rows > best_rows) {
            best = *separator;
            best_rows = rows;
        }
    }
    return best;
}

/* R writes the rows' numbers in a column of their own, and no heading for it. */
static bool has_row_numbers(const struct sheet *sheet, size_t header)
{
    for (size_t i = header + 1; i < sheet->all_rows; i++)
        if (!text_made_of(cell_of(sheet, &sheet->rows[i], 0), DIGITS))
            return false;
    return true;
}

static bool is_remark(const struct sheet *sheet, size_t index, size_t width)
{
    const struct sheet_row *row = &sheet->rows[index];
    const char *first = cell_of(sheet, row, 0);
    if (strncasecmp(first, "sep=", 4) == 0 || text_starts(first, "# ") || row->width < width)
        return true;
    /* With one column, only the empty line after it sets a title apart. */
    return width == 1 && index == 0 && sheet->all_rows > 2 && strchr(first, ' ') &&
           row[1].line > row->line + 1 && row[2].line == row[1].line + 1;
}

/* The first cell of the supposed header that is like those below it, or NULL. */
static const char *find_data(const struct sheet *sheet, size_t header)
{
    size_t shift = sheet->headers.count;
    size_t last = MIN(header + ROWS_LIKE_HEADER, sheet->all_rows - 1);
    for (size_t column = 0; column < sheet->rows[header].width; column++) {
        const char *heading = cell_of(sheet, &sheet->rows[header], column);
        if (last == header && heading_is_data(heading, ""))
            return heading;
        for (size_t i = header + 1; i <= last; i++) {
            const char *below = cell_of(sheet, &sheet->rows[i], column + shift);
            if (!text_equal(heading, below) && heading_is_data(heading, *below ? below : "-"))
                return heading;
        }
    }
    return NULL;
}

/* Files that were joined, such as the batches of SRA's RunInfo, each bring the header. */
static void drop_repeated_headers(struct sheet *sheet, size_t header)
{
    const struct sheet_row *own = &sheet->rows[header];
    size_t kept = header + 1;
    for (size_t i = kept; i < sheet->all_rows; i++) {
        size_t same = 0;
        while (same < own->width &&
               text_equal(cell_of(sheet, own, same), cell_of(sheet, &sheet->rows[i], same)))
            same++;
        if (own->width == 1 || same < MAX(own->width, sheet->rows[i].width))
            sheet->rows[kept++] = sheet->rows[i];
    }
    sheet->all_rows = kept;
}

static int find_header(struct sheet *sheet, struct error *error)
{
    size_t width = usual_width(sheet);
    size_t header = 0;
    while (header < sheet->all_rows && is_remark(sheet, header, width))
        header++;
    if (header == sheet->all_rows)
        return error_set(error, "it has no header");
    const struct sheet_row *above = header > 0 ? &sheet->rows[header - 1] : NULL;
    if (above && above->width + 1 == sheet->rows[header].width &&
        has_row_numbers(sheet, header - 1)) {
        strings_add(&sheet->headers, "");
        header--;
    } else if (above && above->width > 1 && above->line + 1 == above[1].line &&
               *cell_of(sheet, above, 0) != '#') {
        return error_set(
            error,
            "line %zu has %zu cells and line %zu has %zu, so it is unclear which is the header; "
            "give every column a heading, or remove the title",
            above->line, above->width, above[1].line, above[1].width);
    }
    if (sheet->headers.count + sheet->rows[header].width > MOST_COLUMNS)
        return error_set(error, "it has more than %d columns", MOST_COLUMNS);
    const char *data = find_data(sheet, header);
    if (data && width > 1)
        return error_set(error,
                         "line %zu: '%s' looks like data; start the sheet with a line that names "
                         "its columns",
                         sheet->rows[header].line, data);
    if (data) {
        strings_add(&sheet->headers, LIST_HEADING);
    } else {
        for (size_t i = 0; i < sheet->rows[header].width; i++)
            strings_add(&sheet->headers, cell_of(sheet, &sheet->rows[header], i));
        sheet->header_line = sheet->rows[header].line;
        drop_repeated_headers(sheet, header);
    }
    sheet->skipped_title |= header > 0;
    sheet->first_data = header + !data;
    sheet->row_count = sheet->all_rows - sheet->first_data;
    return sheet->row_count > 0 ? 0 : error_set(error, "it has a header but no rows");
}

/* Some instruments and lab templates put "-" or "(ng/ul)" below each heading. */
static bool holds_units(const struct sheet *sheet, const struct sheet_row *row)
{
    for (size_t i = 0; i < row->width; i++) {
        const char *cell = cell_of(sheet, row, i);
        size_t length = strlen(cell);
        if (length > strspn(cell, "-=") && !(strchr("([", *cell) && strchr(")]", cell[length - 1])))
            return false;
    }
    return row->width > 1;
}

static int check_rows(const struct sheet *sheet, struct error *error)
{
    for (size_t i = sheet->first_data; i < sheet->all_rows; i++) {
        const struct sheet_row *row = &sheet->rows[i];
        size_t same = 0;
        while (same < sheet->headers.count &&
               strcasecmp(cell_of(sheet, row, same), sheet->headers.items[same]) == 0)
            same++;
        if (row->width > 1 && !sheet->header_line)
            return error_set(error, "line %zu has %zu cells, but no header names them", row->line,
                             row->width);
        if (row->width > sheet->headers.count)
            return error_set(error,
                             "line %zu has %zu cells, but the header on line %zu has %zu; quote a "
                             "value that holds the separator",
                             row->line, row->width, sheet->header_line, sheet->headers.count);
        if (*cell_of(sheet, row, 0) == '#' || same == sheet->headers.count ||
            (i == sheet->first_data && holds_units(sheet, row)))
            return error_set(
                error,
                "line %zu looks like a comment, units or a second header, and would become a "
                "task; remove it",
                row->line);
    }
    return 0;
}

static int check_encoding(const struct buffer *file, struct error *error)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-8");
    AUTO_FREE char *copy = memory_new(file->length);
    char *from = file->data;
    char *to = copy;
    size_t left = strlen(file->data);
    iconv(converter, &from, &left, &to, &(size_t){file->length});
    iconv_close(converter);
    if (from == file->data + file->length)
        return 0;
    size_t line = 1;
    for (const char *at = file->data; at < from; at++)
        line += *at == '\n';
    return error_set(error, "line %zu is not UTF-8 text; save the sheet as \"CSV UTF-8\"", line);
}

int sheet_load(struct sheet *sheet, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer file = {0};
    *sheet = (struct sheet){0};
    if (io_read_file(path, LARGEST_SHEET, &file, error) < 0)
        return -1;
    sheet->fingerprint = text_hash(file.data, file.length, 0);
    int result = check_encoding(&file, error);
    if (result == 0) {
        const char *text =
            file.data + (text_starts(file.data, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
        size_t open_quote = split(sheet, text, strlen(text), choose_separator(text, strlen(text)));
        result = sheet->all_rows > MOST_ROWS
                     ? error_set(error, "it has more than %d rows", MOST_ROWS)
                 : open_quote ? error_set(error, "a quote on line %zu is never closed", open_quote)
                              : keep_samples(sheet, error);
    }
    return result < 0 || find_header(sheet, error) < 0 || check_rows(sheet, error) < 0
               ? error_prefix(error, "%s", path)
               : 0;
}

const char *sheet_cell(const struct sheet *sheet, size_t row, size_t column)
{
    return cell_of(sheet, &sheet->rows[sheet->first_data + row - 1], column);
}

size_t sheet_line(const struct sheet *sheet, size_t row)
{
    return sheet->rows[sheet->first_data + row - 1].line;
}

void sheet_free(struct sheet *sheet)
{
    strings_free(&sheet->headers);
    buffer_free(&sheet->text);
    free(sheet->cells);
    free(sheet->rows);
    *sheet = (struct sheet){0};
}
