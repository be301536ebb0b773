#include "job/nodes/request.h"

#include <string.h>

/* These texts are on the wire; see RPC_PROTOCOL. */
#define KIND_KEY "order"
static const char *const NAMES[REQUEST_KIND_COUNT] = {
    [REQUEST_LEARN] = "learn",
    [REQUEST_LISTEN] = "listen",
    [REQUEST_SURVEY] = "survey",
    [REQUEST_STAGE_IN] = "stage-in",
    [REQUEST_DISTRUST_CACHE] = "distrust-cache",
    [REQUEST_START] = "start",
    [REQUEST_REST] = "rest",
    [REQUEST_UNMOUNT] = "unmount",
    [REQUEST_SNAPSHOT] = "snapshot",
    [REQUEST_LIST_OUTPUTS] = "list",
    [REQUEST_COMPARE] = "compare",
    [REQUEST_CHECK_OVERWRITES] = "check-overwrites",
    [REQUEST_DECIDE] = "decide",
    [REQUEST_REMOVE_FIRST] = "remove-first",
    [REQUEST_SEND] = "send",
    [REQUEST_REMOVE] = "remove",
    [REQUEST_CHECK_DELIVERED] = "recheck",
    [REQUEST_DECIDE_RETENTION] = "stock",
    [REQUEST_CLOSE] = "close",
    [REQUEST_MOVE_TO_WORK_DIR] = "bring-home",
};

struct json_object *request_new(enum request_kind kind)
{
    struct json_object *request = json_object_new_object();
    json_set_text(request, KIND_KEY, NAMES[kind]);
    return request;
}

enum request_kind request_kind_of(struct json_object *request)
{
    enum request_kind kind = 0;
    while (kind < REQUEST_KIND_COUNT && !text_equal(json_text(request, KIND_KEY), NAMES[kind]))
        kind++;
    return kind;
}

void request_set_flags(struct json_object *json, const char *key, const bool *flags, size_t count)
{
    AUTO_BUFFER struct buffer marks = {0};
    for (size_t i = 0; i < count; i++)
        buffer_add_char(&marks, flags[i] ? '1' : '0');
    json_set_text(json, key, buffer_text(&marks));
}

bool request_get_flags(struct json_object *json, const char *key, bool *flags, size_t count)
{
    const char *marks = json_text(json, key);
    if (!marks || strlen(marks) != count)
        return false;
    for (size_t i = 0; i < count; i++)
        flags[i] = marks[i] == '1';
    return true;
}

int request_refuse(struct json_object *request, struct error *error)
{
    return error_set(error, "the order '%s' makes no sense here", json_text(request, KIND_KEY));
}
