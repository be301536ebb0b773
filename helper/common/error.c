#include "common/error.h"

#include "common/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define FORMAT_ARGUMENTS(text, format)                                                             \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        (text) = text_vformat(format, arguments);                                                  \
        va_end(arguments);                                                                         \
    } while (0)

/* An overlong text loses its middle: the start says what failed and the end says why. */
static int store(struct error *error, const char *start, const char *joint, const char *end)
{
    AUTO_FREE char *text = text_format("%s%s%s", start, joint, end);
    size_t length = strlen(text);
    int half = (int)sizeof(error->text) / 2 - 4;
    if (length < sizeof(error->text))
        text_fit(error->text, sizeof(error->text), text);
    else
        snprintf(error->text, sizeof(error->text), "%.*s...%.*s", half, text, half,
                 text + length - half);
    return -1;
}

int error_set(struct error *error, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    error->kind = ERROR_FAILED;
    return store(error, text, "", "");
}

int error_set_kind(struct error *error, enum error_kind kind, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    error->kind = kind;
    return store(error, text, "", "");
}

int error_system(struct error *error, const char *format, ...)
{
    int cause = errno;
    AUTO_FREE char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    if (cause == ENOENT)
        error->kind = ERROR_ABSENT;
    else if (cause == ENOSPC)
        error->kind = ERROR_NO_SPACE;
    else
        error->kind = cause == EACCES || cause == EPERM ? ERROR_DENIED : ERROR_FAILED;
    char reason[128];
    store(error, text, ": ", strerror_r(cause, reason, sizeof(reason)));
    errno = cause;
    return -1;
}

int error_prefix(struct error *error, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    return store(error, text, ": ", error->text);
}

int error_append(struct error *error, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    return store(error, error->text, "", text);
}
