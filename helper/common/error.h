/* The one error type. Functions that fail fill it in and return -1 or NULL. */
#pragma once

#include "common/memory.h"

/* Exit statuses of a staged job, besides the script's own. */
enum {
    EXIT_USAGE = 64,
    EXIT_STAGE_IN = 74,
    EXIT_STAGE_OUT = 75,
};

enum error_kind {
    ERROR_FAILED,
    ERROR_ABSENT,
    ERROR_DENIED,
    ERROR_TRANSIENT, /* another try may succeed */
    ERROR_THROTTLED, /* as above, and the server asks for less load */
    ERROR_CHANGED,   /* the source changed while it was read */
    ERROR_CANCELLED,
    ERROR_NO_SPACE, /* the disk is full now, but may not always be */
};

struct error {
    enum error_kind kind;
    char text[1536];
};

int error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);
int error_set_kind(struct error *error, enum error_kind kind, const char *format, ...)
    PRINTF_LIKE(3);
/* Appends ": " and errno's text, and takes the kind from errno. */
int error_system(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* Puts context and ": " before the text. */
int error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);
int error_append(struct error *error, const char *format, ...) PRINTF_LIKE(2);
