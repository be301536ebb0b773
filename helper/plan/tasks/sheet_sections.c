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

static enum rank rank_of(const char *name)
{
    if (strcasecmp(name, "[Data]") == 0 || strcasecmp(name, "[BCLConvert_Data]") == 0)
        return RANK_SAMPLES;
    if (strcasecmp(name, "[Cloud_Data]") == 0)
        return RANK_CLOUD;
    if (strcasestr(name, "_Data]"))
        return RANK_PROGRAM;
    return strcasecmp(name, "[Header]") == 0 || strcasestr(name, "Settings]") ? RANK_SETTINGS
                                                                              : RANK_NONE;
}

int sheet_sections_choose(const struct section *sections, size_t count,
                          const struct section **chosen, struct error *error)
{
    enum rank best = RANK_NONE;
    const struct section *first = NULL;
    const struct section *last = NULL;
    for (size_t i = 0; i < count; i++) {
        enum rank rank = rank_of(sections[i].name);
        if (rank > best) {
            first = &sections[i];
            best = rank;
        }
        if (rank == best)
            last = &sections[i];
    }
    if (!(*chosen = first))
        return 0;
    if (best == RANK_SETTINGS)
        return error_set(error, "it has sections, but no [Data] or [BCLConvert_Data] with samples");
    if (last != first)
        return error_set(error, "%s on line %zu and %s on line %zu both list samples; remove one",
                         first->name, first->line, last->name, last->line);
    return first->row_count < 2
               ? error_set(error, "%s on line %zu lists no samples", first->name, first->line)
               : 0;
}
