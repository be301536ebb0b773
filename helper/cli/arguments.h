/* Reads a command's options and operands in the order typed, with getopt_long. */
#pragma once

#include <getopt.h>

/* What arguments_next() returns, if not the `val` of a known option, which is a letter. */
enum {
    ARGUMENT_END,     /* the last word, or "--", has been read */
    ARGUMENT_OPERAND, /* starts with no dash */
    ARGUMENT_UNKNOWN, /* also an abbreviation, whose meaning a later option could change */
    ARGUMENT_LACKS_VALUE,
    ARGUMENT_TAKES_NO_VALUE,
};

struct arguments {
    char **rest;                /* the words not yet read; ends in NULL */
    const struct option *known; /* ends in a zeroed one */
    const char *word;           /* the last option or operand, as typed */
    const char *name;           /* these two are set for a known option */
    const char *value;
};

int arguments_next(struct arguments *arguments);
/* Says why the last word, of this `kind`, does not belong. Returns EXIT_USAGE. */
int arguments_refuse(const struct arguments *arguments, int kind, const char *command);
