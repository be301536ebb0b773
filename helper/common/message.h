/* Lines for the user, on standard error. */
#pragma once

#include "common/memory.h"

#include <stdbool.h>

/* Writes "sstage: TEXT" as one line, with control characters escaped. */
void message(const char *format, ...) PRINTF_LIKE(1);
/* Gives the text of messages to `receive` instead; NULL ends that. */
void message_divert(void (*receive)(const char *text));
/* Offers each finished line to `writer` first, which returns whether it has taken it. */
void message_write_with(bool (*writer)(const char *line));
/* Draws a line on a terminal that the next message or status overwrites; "" erases it. */
void message_status(const char *text);
