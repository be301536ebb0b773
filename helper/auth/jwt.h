/* JSON Web Tokens, by which a private key proves who is asking. */
#pragma once

#include "config/json.h"

/* Adds "alg" and "typ" to `header`, and signs with RS256. `password` may be NULL. */
char *jwt_sign(struct json_object *header, struct json_object *claims, const char *pem,
               const char *password, struct error *error);
/* The "x5t" of the first certificate in `pem`; NULL if there is none. */
char *jwt_thumbprint(const char *pem);
