#include "job/nodes/request.h"

/* These texts are on the wire; see RPC_PROTOCOL. */
#define KIND_KEY "order"
static const char *const NAMES[REQUEST_KIND_COUNT] = {
    [REQUEST_LEARN] = "learn",
    [REQUEST_STAGE_IN] = "stage-in",
    [REQUEST_START] = "start",
    [REQUEST_REST] = "rest",
    [REQUEST_UNMOUNT] = "unmount",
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

int request_refuse(struct json_object *request, struct error *error)
{
    return error_set(error, "the order '%s' makes no sense here", json_text(request, KIND_KEY));
}
