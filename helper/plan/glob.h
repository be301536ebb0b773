/* Globs over relative paths: *, ?, [...], {a,b}, {1..9} and **. A backslash escapes. */
#pragma once

#include "common/error.h"
#include "common/text.h"

struct glob_branch {
    struct strings segments;
    bool mkdirs_only;
};

/* Matches what any of the patterns added to it matches. */
struct glob {
    struct glob_branch *branches;
    size_t count;
    size_t weight; /* about the bytes that it took to spell out the alternatives */
};

enum glob_verdict {
    GLOB_NO,
    GLOB_DEEPER, /* something below this path could match */
    GLOB_YES,    /* this path or a directory above it matches */
};

int glob_add(struct glob *glob, const char *pattern, struct error *error);
enum glob_verdict glob_match(const struct glob *glob, const char *path, bool is_directory);
void glob_free(struct glob *glob);

/* The next two are quick only on a pattern that has passed this. */
int glob_check_braces(const char *pattern, struct error *error);
/* The first character of `pattern` that is not literal, or NULL. */
const char *glob_first_wildcard(const char *pattern);
/* The '}' that closes the '{' at `open`, or NULL. */
const char *glob_closing_brace(const char *open);
void glob_add_escaped(struct buffer *pattern, const char *literal);
char *glob_unescape(const char *pattern, size_t length);
