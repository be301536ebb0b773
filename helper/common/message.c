#include "common/message.h"

#include "common/io.h"
#include "common/text.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static atomic_bool status_shown;
static void (*diversion)(const char *text);
static bool (*line_writer)(const char *line);

static void emit(bool is_status, const char *prefix, const char *text, const char *end)
{
    AUTO_FREE char *shown = text_printable(text);
    bool erase = atomic_exchange(&status_shown, is_status);
    AUTO_FREE char *line = text_format("%s%s%s%s", erase ? ERASE_LINE : "", prefix, shown, end);
    if (!line_writer || !line_writer(line))
        io_write(STDERR_FILENO, line, strlen(line));
}

void message(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = text_vformat(format, arguments);
    va_end(arguments);
    if (diversion)
        diversion(text);
    else
        emit(false, "sstage: ", text, "\n");
}

void message_divert(void (*receive)(const char *text))
{
    diversion = receive;
}

void message_write_with(bool (*writer)(const char *line))
{
    line_writer = writer;
}

void message_status(const char *text)
{
    emit(*text != '\0', "", text, "");
}
