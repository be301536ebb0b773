/* Splits a script's #SBATCH lines into words, exactly as sbatch does. */
#pragma once

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

#define DIRECTIVE "#SBATCH"
#define LARGEST_SCRIPT (64 * MIB)

struct directives {
    struct strings words;
    struct directive_span {
        size_t start;
        size_t end;
    } * spans;  /* where each word is in the script, with its quotes */
    size_t end; /* where the script's first command starts */
    bool is_heterogeneous;
    bool is_malformed; /* sbatch refuses a line, as for an unmatched quote */
};

/* Whether `path` is a regular file that starts with "#!". */
bool directives_is_script(const char *path);
/* Finds the words of each #SBATCH line above the script's first command. */
void directives_parse(const char *script, struct directives *directives);
/* The same for another scheduler's lines, such as "#PBS", which may also follow commands. Returns
 * whether there is one. */
bool directives_parse_foreign(const char *script, const char *prefix,
                              struct directives *directives);
/* Adds the words that directives_parse() finds in a file. */
int directives_read(const char *path, struct strings *words, struct error *error);
/* Adds `word` so that it is read back as it is. A line break cannot be, and becomes a space. */
void directives_quote(struct buffer *line, const char *word);
void directives_free(struct directives *directives);
