/* What the leader can ask of a follower. agent/follower_main.c has the handler for each. */
#pragma once

#include "config/json.h"

enum request_kind {
    REQUEST_LEARN, /* only takes in the state that every request carries */

    /* The steps of stage-in; see stage_in/sharing_leader.h. */
    REQUEST_LISTEN,
    REQUEST_SURVEY,
    REQUEST_STAGE_IN,
    REQUEST_DISTRUST_CACHE,

    REQUEST_START, /* the script is about to start */
    REQUEST_REST,  /* close idle connections and threads */
    REQUEST_UNMOUNT,
    REQUEST_SNAPSHOT, /* see background/snapshot_steps.h */

    /* The steps of stage-out; see stage_out/steps.h. */
    REQUEST_LIST_OUTPUTS, /* replies with the candidates of all the round's rules */
    REQUEST_COMPARE, /* replies with "KEY,RULE DESCRIPTION PATH" and a NUL for each candidate */
    REQUEST_CHECK_OVERWRITES,
    REQUEST_DECIDE,
    REQUEST_REMOVE_FIRST,
    REQUEST_SEND,
    REQUEST_REMOVE,

    REQUEST_CHECK_DELIVERED,
    REQUEST_DECIDE_RETENTION,
    REQUEST_CLOSE,
    REQUEST_MOVE_TO_WORK_DIR,
    REQUEST_KIND_COUNT,
};

/* A request with this flag is served at a low priority. */
#define REQUEST_IN_BACKGROUND "background"

struct json_object *request_new(enum request_kind kind);
/* REQUEST_KIND_COUNT if the request is of no known kind. */
enum request_kind request_kind_of(struct json_object *request);
/* A member that says yes or no for each rule or node. Getting it fails unless it has `count`. */
void request_set_flags(struct json_object *json, const char *key, const bool *flags, size_t count);
bool request_get_flags(struct json_object *json, const char *key, bool *flags, size_t count);
/* Fails, for a request that is unknown or malformed. */
int request_refuse(struct json_object *request, struct error *error);
