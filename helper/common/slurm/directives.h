/* Reads sbatch's options from a script's #SBATCH lines. */
#pragma once

#include "common/error.h"
#include "common/text.h"

/* Whether `path` is a regular file that starts with "#!". */
bool directives_is_script(const char *path);
/* Adds the words of each #SBATCH line above the script's first command. */
int directives_read(const char *path, struct strings *words, struct error *error);
/* The last value given to --`name` or -`letter`, or NULL. `letter` may be 0. */
const char *directives_value(const struct strings *words, const char *name, char letter);
