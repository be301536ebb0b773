/* A GET of an object or a range, as every store makes and checks it. */
#pragma once

#include "stores/store.h"

struct get_reply {
    struct store *store;
    const struct read_request *read;
    const struct receiver *receiver;
    int (*describe)(struct store *store, const struct http_response *response,
                    struct object *object, struct error *error);
    bool is_declined;
};

/* Adds the headers for the range and the version, and returns the sink for the reply. */
struct http_sink get_prepare(struct get_reply *reading, struct header_list *headers);
/* The result of the read, given that of its request. */
int get_result(const struct get_reply *reading, int result);
