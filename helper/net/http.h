/* One HTTP exchange at a time per thread, over connections that all threads reuse. */
#pragma once

#include "common/error.h"
#include "common/text.h"
#include "net/http_response.h"

#include <stdatomic.h>

/* What an operation that waits needs from its caller, and where it reports failure. */
struct call {
    const atomic_bool *cancelled; /* NULL: never */
    struct error error;
    bool accepts_page; /* the caller wants a web page, whatever the URL looks like */
    /* Of the latest request: the server has asked us to wait, and whether that kept it unsent. */
    struct pause *pause;
    bool is_held_back;
};

/* A request's body: `bytes` if set, else a stretch of the file `fd`. */
struct payload {
    const void *bytes;
    int fd;
    uint64_t offset;
    uint64_t length;
};

/* Takes the body of a 2xx response. */
struct http_sink {
    int (*begin)(void *context, const struct http_response *response, struct error *error);
    int (*write)(void *context, const char *bytes, size_t length, struct error *error);
    void *context;
};

struct http_request {
    const char *method;
    const char *url;
    const struct strings *headers; /* "name:value" */
    const struct payload *payload; /* NULL: none */
    const struct http_sink *sink;
    double timeout; /* seconds without a byte in either direction */
    bool is_direct; /* through no proxy */
    bool uses_netrc;
    struct strings *cookies; /* in libcurl's format, and updated by the reply; NULL: none */
};

struct http_client;
struct site_limits;

/* `ca_bundle` is NULL for the system's authorities. `site_limits` may be NULL. */
struct http_client *http_client_new(const char *ca_bundle, struct site_limits *site_limits,
                                    bool checks_urls);
/* Closes the idle connections. */
void http_client_rest(struct http_client *client);
void http_client_free(struct http_client *client);

/*
 * Succeeds if the server answered in full, whatever the status. Follows no redirect. While a
 * store's server has asked us to wait, fails with ERROR_THROTTLED and sends nothing.
 */
int http_send(struct http_client *client, const struct http_request *request,
              struct http_response *response, struct call *call);

/* Fails with ERROR_CANCELLED if the call has been cancelled. */
int call_check(struct call *call);
