/* Illumina's sample sheets, whose samples are one of several [Sections]. */
#pragma once

#include "common/error.h"

#include <stddef.h>

struct section {
    const char *name; /* with its brackets */
    size_t line;
    size_t first_row; /* the one below its name */
    size_t row_count;
};

/* Sets `chosen` to the section with the samples, or to NULL if none is one of Illumina's. */
int sheet_sections_choose(const struct section *sections, size_t count,
                          const struct section **chosen, struct error *error);
