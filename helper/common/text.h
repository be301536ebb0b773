/* Strings, growing buffers and lists of strings. */
#pragma once

#include "common/memory.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))
#define AUTO_STRINGS __attribute__((cleanup(strings_free)))

#define DIGITS "0123456789"
#define LOWER_LETTERS "abcdefghijklmnopqrstuvwxyz"
#define UPPER_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERICS LOWER_LETTERS UPPER_LETTERS DIGITS

/* Copies of NULL are NULL. */
char *text_copy(const char *text);
char *text_slice(const char *text, size_t length);
char *text_format(const char *format, ...) PRINTF_LIKE(1);
char *text_vformat(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));
void text_replace(char **slot, char *owned);
/* Copies as much as fits. */
void text_fit(char *target, size_t size, const char *text);
/* Cuts white space off both ends, in place. */
char *text_trim(char *text);
/* In place. */
char *text_lower(char *text);
/* Control characters become escapes such as \x1b, so that a name cannot drive a terminal. */
char *text_printable(const char *text);

bool text_equal(const char *left, const char *right);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
bool text_made_of(const char *text, const char *alphabet);
bool text_is_variable_name(const char *text);
bool text_to_number(const char *text, uint64_t *number);
/* "true", in any letter case. */
bool text_is_true(const char *text);
/* The first of its arguments that is not NULL. All are evaluated. */
#define FIRST_OF(...)                                                                              \
    text_first((const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})))
const char *text_first(const char *const *choices, size_t count);
/* The variable's value; NULL if it is unset or empty. */
const char *text_from_environment(const char *name);
uint64_t text_hash(const void *bytes, size_t length, uint64_t seed);
/* Fills `target` with size - 1 random hexadecimal digits. */
void text_random(char *target, size_t size);

/* `data` is NUL-terminated once anything has been added. */
struct buffer {
    char *data;
    size_t length;
    size_t capacity;
};

/* Adds `length` bytes, for the caller to fill in. */
char *buffer_extend(struct buffer *buffer, size_t length);
void buffer_add(struct buffer *buffer, const void *bytes, size_t length);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_char(struct buffer *buffer, char character);
void buffer_add_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_add_hex(struct buffer *buffer, const void *bytes, size_t length);
/* Each number in hexadecimal, and a space. Far cheaper than a format. */
void buffer_add_hex_fields(struct buffer *buffer, const uint64_t *numbers, size_t count);
void buffer_truncate(struct buffer *buffer, size_t length);
const char *buffer_text(const struct buffer *buffer);
char *buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* `items` ends in NULL once anything has been added, so it can serve as an argv. */
struct strings {
    char **items;
    size_t count;
};

void strings_take(struct strings *list, char *owned);
void strings_add(struct strings *list, const char *text);
/* Adds the non-empty pieces of `text` between any of `separators`. */
void strings_split(struct strings *list, const char *text, const char *separators);
/* Adds the words of a line, which quotes and backslashes hold together as in a shell. */
void strings_split_words(struct strings *list, const char *line);
void strings_append(struct strings *list, const struct strings *more);
bool strings_contain(const struct strings *list, const char *text);
char *strings_join(const struct strings *list, const char *separator);
void strings_free(struct strings *list);
