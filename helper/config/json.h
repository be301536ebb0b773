/* Typed access to json-c objects. A key that is missing or of another type reads as empty. */
#pragma once

#include "common/error.h"
#include "common/text.h"

#include <json.h>

#define AUTO_JSON __attribute__((cleanup(json_release)))

/* NULL unless `text` is a JSON object. `what` names it in the error. */
struct json_object *json_parse(const char *text, const char *what, struct error *error);
struct json_object *json_load(const char *path, struct error *error);
/* One line, owned by `json`. */
const char *json_line(struct json_object *json);
int json_save(const char *path, struct json_object *json, struct error *error);
void json_release(struct json_object **json);

struct json_object *json_member(struct json_object *json, const char *key, enum json_type type);
const char *json_text(struct json_object *json, const char *key);
uint64_t json_number(struct json_object *json, const char *key);
bool json_flag(struct json_object *json, const char *key);
/* Adds the strings of an array, or a lone string. */
void json_strings(struct json_object *json, const char *key, struct strings *into);

/* These leave out a NULL text and a false flag. */
void json_set_text(struct json_object *json, const char *key, const char *text);
/* For JSON that other programs read: a byte that is not UTF-8 becomes the text \xNN. */
char *json_valid_text(const char *bytes);
void json_set_number(struct json_object *json, const char *key, uint64_t number);
void json_set_flag(struct json_object *json, const char *key, bool flag);
void json_set_strings(struct json_object *json, const char *key, const struct strings *list);
