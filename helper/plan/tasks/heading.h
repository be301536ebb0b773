/* Tells a column's heading from a first line that is already data. */
#pragma once

#include <stdbool.h>

/* `below` is a cell further down the column, or "". */
bool heading_is_data(const char *heading, const char *below);
