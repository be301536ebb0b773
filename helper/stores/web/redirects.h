/* A GET that follows redirects, with cookies, and gives each server only its own credentials. */
#pragma once

#include "stores/store.h"

/* What one store has learnt from its redirects. All threads share it. */
struct redirects;

struct redirected_get {
    const char *url;
    /*
     * Where `url` led is remembered under this key. Later requests go straight there, and follow
     * `url` again once that stops working. NULL: nothing is remembered. It needs a sink.
     */
    const char *key;
    const char *token;                 /* a bearer token for the store's origin alone, or NULL */
    const struct header_list *headers; /* for every server on the way; may be NULL */
    const struct http_sink *sink;      /* NULL: the body is left in the response */
    bool uses_netrc;
    bool refuses_pages; /* fails on a web page that stands in for the file; see web_page.h */
    /* If set, the requests are HEADs, and end early at a redirect that this accepts. */
    bool (*is_enough)(const struct http_response *response);
};

/* `origin` is a URL, of which the scheme, host and port count. */
struct redirects *redirects_new(const char *origin);
void redirects_free(struct redirects *redirects);

/* As http_send(): succeeds whatever the status of the last reply, which is in `response`. */
int redirects_get(struct redirects *redirects, struct store *store,
                  const struct redirected_get *get, struct http_response *response,
                  struct call *call);
