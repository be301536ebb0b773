/* A sample sheet: CSV or TSV with a header, as spreadsheets, R and editors save it. */
#pragma once

#include "common/error.h"
#include "common/text.h"

#define LIST_HEADING "item"

struct sheet_row {
    size_t first_cell;
    size_t width; /* up to its last cell that is not empty */
    size_t line;
};

struct sheet {
    uint64_t fingerprint; /* of the file's bytes */
    struct strings headers;
    size_t row_count;   /* of data; empty rows do not count */
    size_t header_line; /* 0: it is a plain list, whose column is called LIST_HEADING */
    bool skipped_title;

    struct buffer text; /* the cells, each with its NUL */
    uint32_t *cells;
    size_t cell_count;
    struct sheet_row *rows;
    size_t all_rows;
    size_t first_data;
};

int sheet_load(struct sheet *sheet, const char *path, struct error *error);
/* `row` counts from 1. A cell that is missing is "". */
const char *sheet_cell(const struct sheet *sheet, size_t row, size_t column);
size_t sheet_line(const struct sheet *sheet, size_t row);
void sheet_free(struct sheet *sheet);
