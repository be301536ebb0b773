/* Reading a reply that has arrived. */
#pragma once

#include "common/error.h"
#include "common/text.h"

struct http_response {
    long status;
    struct buffer headers; /* "name\0value\0" pairs, names in lower case */
    struct buffer body;    /* unless a sink took it */
    char *other_host;      /* that sent it, if redirects led away from the server that was asked */
};

/* `name` is in lower case. NULL if absent. */
const char *http_header(const struct http_response *response, const char *name);
/* The next header of that name after the one whose value is `previous`, or the first. */
const char *http_header_after(const struct http_response *response, const char *name,
                              const char *previous);
/* What a refusal means, where the store says no more than its status. Never ERROR_ABSENT. */
enum error_kind http_classify(long status);
/* Seconds since the epoch; 0 if absent or malformed. */
int64_t http_date_header(const struct http_response *response, const char *name);
void http_response_free(struct http_response *response);
