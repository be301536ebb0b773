/* The shell's ways to change a variable's value: ${NAME%END}, ${NAME/OLD/NEW} and their kin. */
#pragma once

#include "common/error.h"

/* Of the text that follows NAME, up to the closing brace. */
int substitution_check(const char *operation, struct error *error);
/* `operation` has passed the check. */
char *substitution_apply(const char *operation, const char *value, struct error *error);
