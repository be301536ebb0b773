#include "plan/tasks/sheet_sections.h"

#include <string.h>
#include <strings.h>

/* Version 2 has a table for each program, and those of the others repeat some of BCL Convert's. */
enum rank {
    RANK_NONE,
    RANK_SETTINGS,
    RANK_CLOUD,
    RANK_PROGRAM,
    RANK_SAMPLES
};

static const char *section_name(const struct sheet *sheet, size_t index)
{
    const struct sheet_row *row = &sheet->rows[index];
    const char *first = sheet->text.data + sheet->cells[row->first_cell];
    return row->width == 1 && *first == '[' && text_ends(first, "]") ? first : NULL;
}

static enum rank rank_of(const char *name)
{
    if (!name)
        return RANK_NONE;
    if (strcasecmp(name, "[Data]") == 0 || strcasecmp(name, "[BCLConvert_Data]") == 0)
        return RANK_SAMPLES;
    if (strcasecmp(name, "[Cloud_Data]") == 0)
        return RANK_CLOUD;
    if (strcasestr(name, "_Data]"))
        return RANK_PROGRAM;
    return strcasecmp(name, "[Header]") == 0 || strcasestr(name, "Settings]") ? RANK_SETTINGS
                                                                              : RANK_NONE;
}

int sheet_sections_choose(struct sheet *sheet, struct error *error)
{
    enum rank best = RANK_NONE;
    size_t start = 0;
    size_t rival = 0;
    for (size_t i = 0; i < sheet->all_rows; i++) {
        enum rank rank = rank_of(section_name(sheet, i));
        if (rank > best)
            start = i;
        if (rank >= best)
            rival = i;
        best = rank > best ? rank : best;
    }
    if (best == RANK_NONE)
        return 0;
    if (best == RANK_SETTINGS)
        return error_set(error, "it has sections, but no [Data] or [BCLConvert_Data] with samples");
    if (rival != start)
        return error_set(error, "%s on line %zu and %s on line %zu both list samples; remove one",
                         section_name(sheet, start), sheet->rows[start].line,
                         section_name(sheet, rival), sheet->rows[rival].line);
    size_t end = start + 1;
    while (end < sheet->all_rows && !section_name(sheet, end))
        end++;
    if (end - start < 3)
        return error_set(error, "%s on line %zu lists no samples", section_name(sheet, start),
                         sheet->rows[start].line);
    sheet->all_rows = end - start - 1;
    memmove(sheet->rows, sheet->rows + start + 1, sheet->all_rows * sizeof(*sheet->rows));
    sheet->skipped_title = true;
    return 0;
}
