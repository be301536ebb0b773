/* Azure's Shared Key signature. */
#pragma once

#include "auth/credentials.h"
#include "auth/header_list.h"

/*
 * Adds the Authorization header. `target` is the encoded path and any query, sorted. The names in
 * the query and in `headers` are in lower case.
 */
int shared_key_sign(const struct credentials *credentials, const char *method, const char *target,
                    uint64_t content_length, struct header_list *headers, struct error *error);
