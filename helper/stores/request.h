/* One request to an object store: sending it, reading a refusal, and asking again if that helps. */
#pragma once

#include "auth/header_list.h"
#include "stores/store.h"

#include <time.h>

#define AUTO_REQUEST __attribute__((cleanup(request_free)))
/* Stores allow 15 minutes, so a smaller difference is not why a request was refused. */
#define HARMLESS_SKEW 300

struct request {
    const char *method;
    const char *key;      /* NULL: the bucket or container */
    struct strings query; /* "name=value", encoded */
    struct header_list headers;
    const char *unsigned_header; /* one that a proxy may change on the way */
    const struct payload *payload;
    const struct http_sink *sink;
    double timeout; /* if longer than the store's */

    /* Of the latest try. */
    const struct credentials *credentials;
    time_t time;        /* on the store's clock, as far as we know it */
    const char *region; /* this and the next on S3 alone */
    const char *host_header;
    struct http_response response;
    char code[64]; /* the store's name for the refusal */
};

struct protocol {
    /* Writes the URL as far as the key, without the slash before it. */
    void (*address)(struct store *store, struct request *request, struct buffer *url);
    /* Adds the headers of every request and the proof of identity, which may extend `url`. */
    int (*authorize)(struct store *store, const struct request *request, struct buffer *url,
                     struct header_list *headers, struct error *error);
    /* Optional. Learns from a refusal, and returns whether asking again could go differently. */
    bool (*correct)(struct store *store, const struct request *request, struct call *call);
};

/* Makes what corrections it can, and fails on any final answer but success. */
int request_send(struct store *store, struct request *request, struct call *call);
/* One try, which succeeds whatever the status. */
int request_try(struct store *store, struct request *request, struct call *call);
/* The error for a refusal, which may also come inside a 200. */
int request_explain(struct request *request, struct error *error);
/* Corrects a wrong clock or expired credentials, after request_explain(). */
bool request_correct(struct store *store, const struct request *request, struct call *call);
/* Where the path starts in a URL. */
const char *request_target(const struct buffer *url);
void request_free(struct request *request);
