/* Finds sbatch's options in a list of words: its command line, or a script's directives. */
#pragma once

#include "common/text.h"

struct sbatch_option {
    char *name;        /* the full long name; as typed if we do not know it */
    const char *value; /* NULL if it has none */
    bool is_known;
    size_t word;
    size_t letter;   /* where a short option is in its word; 0 for a long one */
    bool takes_next; /* the next word is its value */
};

struct sbatch_words {
    struct strings words;
    struct sbatch_option *options;
    size_t count;
    size_t end;     /* of the options */
    size_t operand; /* the first word after them and any "--" */
    bool is_heterogeneous;
    bool lacks_value; /* the last option does */
};

/*
 * Copies `words`, which ends in NULL or is NULL. An option of another plugin takes the next word as
 * its value, unless that starts with a dash or `is_script`, which may be NULL, says that it is one.
 */
void sbatch_words_parse(struct sbatch_words *parsed, char *const *words,
                        bool (*is_script)(char *const *rest));
/* The last value of an option, by its full name: "" if it has none, NULL if it is not there. */
const char *sbatch_words_value(const struct sbatch_words *parsed, const char *name);
/* Adds what remains of each word without the options in `names`: NULL if nothing does. */
void sbatch_words_without(const struct sbatch_words *parsed, const struct strings *names,
                          struct strings *remains);
void sbatch_words_free(struct sbatch_words *parsed);
