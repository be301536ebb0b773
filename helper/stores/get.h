/* A GET of an object or a range, as every store makes and checks it. */
#pragma once

#include "stores/store.h"

struct get_reply {
    struct store *store;
    const struct read_request *read;
    const struct receiver *receiver;
    int (*describe)(struct store *store, const struct http_response *response,
                    struct object *object, struct error *error);
};

/* Adds the headers for the range and the version, and returns the sink for the reply. */
struct http_sink get_prepare(struct get_reply *reading, struct header_list *headers);
