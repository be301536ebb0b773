/* URLs: percent-encoding exactly as request signatures need it, and their parts. */
#pragma once

#include "common/text.h"

void url_add_encoded(struct buffer *url, const char *text, bool keep_slashes);
/* "NAME=VALUE" for a query. */
char *url_parameter(const char *name, const char *value);
/* NULL if it holds a NUL. */
char *url_decode(const char *text);
/* As above for a form value, in which "+" is a space. */
char *url_decode_form(const char *text);

/* These give NULL or false for a malformed URL. */
char *url_host(const char *url);
char *url_path(const char *url);
/* "SCHEME://HOST:PORT", in lower case and without a password. */
char *url_origin(const char *url);
bool url_same_host(const char *left, const char *right);
bool url_same_origin(const char *left, const char *right);
char *url_resolve(const char *base, const char *reference);
