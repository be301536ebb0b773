/* Illumina's sample sheets, whose samples are one of several [Sections]. */
#pragma once

#include "plan/tasks/sheet.h"

/* Drops all rows but those of the samples' section. A sheet without sections stays as it is. */
int sheet_sections_choose(struct sheet *sheet, struct error *error);
