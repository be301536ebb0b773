/* AWS Signature Version 4. */
#pragma once

#include "auth/credentials.h"
#include "auth/header_list.h"

#include <time.h>

struct sigv4_request {
    const char *method;
    const char *target; /* the encoded path, and any query, sorted, after its "?" */
    const char *payload_hash;
    const char *service;
    const char *region;
    time_t now;
};

/* Signs all of `headers`, whose names are in lower case, and adds the headers that carry it. */
void sigv4_sign(const struct sigv4_request *request, const struct credentials *credentials,
                struct header_list *headers);
