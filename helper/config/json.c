#include "config/json.h"

#include "common/io.h"
#include "common/units.h"

#include <iconv.h>
#include <stdio.h>
#include <string.h>

#define LARGEST_DOCUMENT (64 * MIB)

struct json_object *json_parse(const char *text, const char *what, struct error *error)
{
    struct json_object *json = json_tokener_parse(text);
    if (json_object_is_type(json, json_type_object))
        return json;
    json_object_put(json);
    error_set(error, "%s is not a JSON object", what);
    return NULL;
}

struct json_object *json_load(const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    if (io_read_file(path, LARGEST_DOCUMENT, &text, error) < 0)
        return NULL;
    return json_parse(text.data, path, error);
}

const char *json_line(struct json_object *json)
{
    return json_object_to_json_string_ext(json, JSON_C_TO_STRING_NOSLASHESCAPE);
}

int json_save(const char *path, struct json_object *json, struct error *error)
{
    const char *line = json_line(json);
    return io_save_file(path, line, strlen(line), error);
}

void json_release(struct json_object **json)
{
    json_object_put(*json);
    *json = NULL;
}

struct json_object *json_member(struct json_object *json, const char *key, enum json_type type)
{
    struct json_object *member = json_object_object_get(json, key);
    return json_object_is_type(member, type) ? member : NULL;
}

const char *json_text(struct json_object *json, const char *key)
{
    return json_object_get_string(json_member(json, key, json_type_string));
}

uint64_t json_number(struct json_object *json, const char *key)
{
    return json_object_get_uint64(json_member(json, key, json_type_int));
}

bool json_flag(struct json_object *json, const char *key)
{
    return json_object_get_boolean(json_member(json, key, json_type_boolean));
}

void json_strings(struct json_object *json, const char *key, struct strings *into)
{
    if (json_text(json, key))
        strings_add(into, json_text(json, key));
    struct json_object *array = json_member(json, key, json_type_array);
    for (size_t i = 0; array && i < json_object_array_length(array); i++) {
        struct json_object *item = json_object_array_get_idx(array, i);
        if (json_object_is_type(item, json_type_string))
            strings_add(into, json_object_get_string(item));
    }
}

void json_set_text(struct json_object *json, const char *key, const char *text)
{
    if (text)
        json_object_object_add(json, key, json_object_new_string(text));
}

char *json_valid_text(const char *bytes)
{
    size_t left = strlen(bytes);
    size_t room = left * strlen("\\xff");
    char *text = memory_new(room + 1);
    char *from = (char *)bytes;
    char *to = text;
    iconv_t converter = iconv_open("UTF-8", "UTF-8");
    for (; iconv(converter, &from, &left, &to, &room) == (size_t)-1 && left > 0; left--) {
        size_t length = (size_t)snprintf(to, room + 1, "\\x%02x", (unsigned char)*from++);
        to += length;
        room -= length;
    }
    iconv_close(converter);
    return text;
}

void json_set_number(struct json_object *json, const char *key, uint64_t number)
{
    json_object_object_add(json, key, json_object_new_uint64(number));
}

void json_set_flag(struct json_object *json, const char *key, bool flag)
{
    if (flag)
        json_object_object_add(json, key, json_object_new_boolean(true));
}

void json_set_strings(struct json_object *json, const char *key, const struct strings *list)
{
    struct json_object *array = json_object_new_array();
    for (size_t i = 0; i < list->count; i++)
        json_object_array_add(array, json_object_new_string(list->items[i]));
    json_object_object_add(json, key, array);
}
