/* Reading what the Hugging Face hub answers. */
#pragma once

#include "stores/store.h"

/*
 * A file's version is its digest in hexadecimal: the SHA-256 of a large file, or the id that git
 * gives a small one. False if `version` is neither.
 */
bool hub_read_digest(const char *version, struct checksum *digest);
/* Fills in the page with what starts with `prefix`. A version is empty if the hub withholds it. */
int hub_read_page(const struct http_response *response, const char *prefix, struct page *page,
                  struct error *error);
/* Whether the reply to a HEAD, even one that redirects, gives the file's size and version. */
bool hub_read_file(const struct http_response *response, struct object *object);
/* The error for a refusal. ERROR_ABSENT means that the revision exists, but lacks the path. */
int hub_explain(const struct http_response *response, const struct credentials *credentials,
                struct error *error);
