#include "plan/substitution.h"

#include "common/text.h"
#include "plan/glob.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* ":START" or ":START:LENGTH". As in the shell, a negative START needs a space before it. */
static bool read_slice(const char *operation, long *start, long *length)
{
    char *rest;
    *start = strtol(operation + 1, &rest, 10);
    *length = LONG_MAX;
    if (rest == operation + 1 || strchr("-+", operation[1]))
        return false;
    const char *second = rest + 1;
    if (*rest == ':')
        *length = strtol(second, &rest, 10);
    return !*rest && rest != second;
}

int substitution_check(const char *operation, struct error *error)
{
    if (strpbrk(operation, "${"))
        return error_set(error, "'%.40s' cannot hold a variable or a brace", operation);
    if (!*operation || strchr("%#/", *operation) ||
        (*operation == ':' && read_slice(operation, &(long){0}, &(long){0})))
        return 0;
    return error_set(error,
                     "'%.40s' is no substitution; use ${NAME%%END}, ${NAME#START}, "
                     "${NAME/OLD/NEW} or ${NAME:START:LENGTH}",
                     operation);
}

static char *slice(const char *operation, const char *value)
{
    long size = (long)strlen(value);
    long start;
    long length;
    read_slice(operation, &start, &length);
    start = start < -size ? size : start < 0 ? size + start : MIN(start, size);
    length = length < 0 ? MAX(size - start + length, 0) : MIN(length, size - start);
    return text_slice(value + start, (size_t)length);
}

/* The length of the shortest or longest match at one end of `text`, or -1. */
static long match_length(const char *glob, char *text, bool at_end, bool longest)
{
    long size = (long)strlen(text);
    for (long i = 0; i <= size; i++) {
        long length = longest ? size - i : i;
        char *end = text + (at_end ? size : length);
        char saved = *end;
        *end = '\0';
        bool matches = fnmatch(glob, end - length, 0) == 0;
        *end = saved;
        if (matches)
            return length;
    }
    return -1;
}

static char *replace_end(const char *glob, char *text, bool at_end, bool longest, const char *new)
{
    long length = match_length(glob, text, at_end, longest);
    if (length < 0)
        return text_copy(text);
    return at_end ? text_format("%.*s%s", (int)((long)strlen(text) - length), text, new)
                  : text_format("%s%s", new, text + length);
}

static char *replace(const char *operation, char *text)
{
    char mode = operation[1];
    const char *old = operation + (mode && strchr("/#%", mode) ? 2 : 1);
    const char *end = old;
    while (*end && *end != '/')
        end += *end == '\\' && end[1] ? 2 : 1;
    AUTO_FREE char *glob = text_slice(old, (size_t)(end - old));
    AUTO_FREE char *new = *end ? glob_unescape(end + 1, strlen(end + 1)) : text_copy("");
    if (mode == '#' || mode == '%')
        return replace_end(glob, text, mode == '%', true, new);
    /* One call then rules out a place where no match starts. */
    AUTO_FREE char *with_rest = text_format("%s*", glob);
    struct buffer result = {0};
    for (bool is_wanted = true; *text;) {
        long length = is_wanted && fnmatch(with_rest, text, 0) == 0
                          ? match_length(glob, text, false, true)
                          : 0;
        buffer_add_text(&result, length > 0 ? new : (char[]){*text, '\0'});
        text += MAX(length, 1);
        is_wanted &= length <= 0 || mode == '/';
    }
    return buffer_take(&result);
}

char *substitution_apply(const char *operation, const char *value, struct error *error)
{
    if (*operation && (strlen(value) >= PATH_MAX || strlen(operation) > NAME_MAX)) {
        error_set(error, "a substitution takes at most %d bytes, and a value of %d", NAME_MAX,
                  PATH_MAX - 1);
        return NULL;
    }
    AUTO_FREE char *text = text_copy(value);
    if (!*operation)
        return text_copy(value);
    if (*operation == ':')
        return slice(operation, value);
    if (*operation == '/')
        return replace(operation, text);
    bool longest = operation[1] == *operation;
    return replace_end(operation + 1 + longest, text, *operation == '%', longest, "");
}
