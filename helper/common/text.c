#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>

static const char HEX_DIGITS[] = DIGITS "abcdef";

char *text_copy(const char *text)
{
    return text ? memory_checked(strdup(text)) : NULL;
}

char *text_slice(const char *text, size_t length)
{
    return memory_checked(strndup(text, length));
}

char *text_vformat(const char *format, va_list arguments)
{
    char *text = NULL;
    return memory_checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void text_replace(char **slot, char *owned)
{
    free(*slot);
    *slot = owned;
}

void text_fit(char *target, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);
    memcpy(target, text, length);
    target[length] = '\0';
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

char *text_lower(char *text)
{
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text;
}

char *text_printable(const char *text)
{
    struct buffer shown = {0};
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f;
        if (is_c1_control)
            buffer_add_format(&shown, "\\u%04x", *++at);
        else if (*at == '\n')
            buffer_add_text(&shown, "\\n");
        else if (*at < ' ' || *at == 0x7f)
            buffer_add_format(&shown, "\\x%02x", *at);
        else
            buffer_add(&shown, at, 1);
    }
    return buffer_take(&shown);
}

bool text_equal(const char *left, const char *right)
{
    return left && right ? strcmp(left, right) == 0 : left == right;
}

bool text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool text_made_of(const char *text, const char *alphabet)
{
    return *text && text[strspn(text, alphabet)] == '\0';
}

bool text_is_variable_name(const char *text)
{
    return text_made_of(text, ALPHANUMERICS "_") && !isdigit((unsigned char)*text);
}

bool text_to_number(const char *text, uint64_t *number)
{
    if (!text || !text_made_of(text, DIGITS))
        return false;
    errno = 0;
    *number = strtoull(text, NULL, 10);
    return errno == 0;
}

bool text_is_true(const char *text)
{
    return text && strcasecmp(text, "true") == 0;
}

const char *text_first(const char *const *choices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (choices[i])
            return choices[i];
    return NULL;
}

const char *text_from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* FNV-1a with a final mix. Journals store its results, so it must never change. */
uint64_t text_hash(const void *bytes, size_t length, uint64_t seed)
{
    uint64_t hash = 0xcbf29ce484222325U ^ seed;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3U;
    hash = (hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}

void text_random(char *target, size_t size)
{
    if (getrandom(target, size - 1, 0) != (ssize_t)(size - 1))
        abort();
    for (size_t i = 0; i + 1 < size; i++)
        target[i] = HEX_DIGITS[target[i] & 15];
    target[size - 1] = '\0';
}

char *buffer_extend(struct buffer *buffer, size_t length)
{
    size_t needed = buffer->length + length + 1;
    if (!buffer->data || needed > buffer->capacity) {
        buffer->capacity = needed < 128 ? 256 : needed * 2;
        buffer->data = memory_checked(realloc(buffer->data, buffer->capacity));
    }
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
    return buffer->data + buffer->length - length;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
    char *room = buffer_extend(buffer, length);
    if (length > 0)
        memcpy(room, bytes, length);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_add_char(struct buffer *buffer, char character)
{
    buffer_add(buffer, &character, 1);
}

void buffer_add_format(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(format, arguments);
    va_end(arguments);
    buffer_add_text(buffer, text);
    free(text);
}

void buffer_add_hex(struct buffer *buffer, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned byte = ((const unsigned char *)bytes)[i];
        buffer_add(buffer, (char[]){HEX_DIGITS[byte >> 4], HEX_DIGITS[byte & 15]}, 2);
    }
}

void buffer_add_hex_fields(struct buffer *buffer, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char digits[2 * sizeof(uint64_t) + 1];
        size_t start = sizeof(digits);
        digits[--start] = ' ';
        for (uint64_t rest = numbers[i]; rest || start == sizeof(digits) - 1; rest >>= 4)
            digits[--start] = "0123456789abcdef"[rest & 15];
        buffer_add(buffer, digits + start, sizeof(digits) - start);
    }
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    if (length < buffer->length) {
        buffer->length = length;
        buffer->data[length] = '\0';
    }
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

char *buffer_take(struct buffer *buffer)
{
    char *text = buffer->data ? buffer->data : text_copy("");
    *buffer = (struct buffer){0};
    return text;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void strings_take(struct strings *list, char *owned)
{
    if (!list->items)
        list->items = memory_extend(NULL, 0, sizeof(char *));
    list->items = memory_extend(list->items, list->count + 1, sizeof(char *));
    list->items[list->count++] = owned;
}

void strings_add(struct strings *list, const char *text)
{
    strings_take(list, text_copy(text));
}

void strings_split(struct strings *list, const char *text, const char *separators)
{
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        strings_take(list, text_slice(text, length));
        text += length;
    }
}

void strings_split_words(struct strings *list, const char *line)
{
    struct buffer word = {0};
    char quote = '\0';
    for (const char *at = line;; at++) {
        if (!*at || (isspace((unsigned char)*at) && !quote)) {
            if (word.data)
                strings_take(list, buffer_take(&word));
            if (!*at)
                return;
        } else if (*at == quote) {
            quote = '\0';
        } else if (!quote && (*at == '"' || *at == '\'')) {
            quote = *at;
        } else {
            at += *at == '\\' && at[1] && quote != '\'';
            buffer_add_char(&word, *at);
        }
    }
}

void strings_append(struct strings *list, const struct strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        strings_add(list, more->items[i]);
}

bool strings_contain(const struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (text_equal(list->items[i], text))
            return true;
    return false;
}

char *strings_join(const struct strings *list, const char *separator)
{
    struct buffer joined = {0};
    for (size_t i = 0; i < list->count; i++)
        buffer_add_format(&joined, "%s%s", i ? separator : "", list->items[i]);
    return buffer_take(&joined);
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}
