/* The options that sbatch knows, ours included. */
#pragma once

#include "common/text.h"

struct sbatch_known {
    const char *name;
    enum {
        VALUE_NONE,
        VALUE_OPTIONAL, /* only within the option's own word */
        VALUE_REQUIRED,
    } value;
    char letter;
    const char *variable;
};

/* By its long name, or by as much of it as no other shares. NULL if there is none. */
const struct sbatch_known *sbatch_table_find(const char *typed);
const struct sbatch_known *sbatch_table_find_letter(char letter);
/* Adds the variables that set an option. The last that is set counts. */
void sbatch_table_variables(const char *name, struct strings *variables);
