/* Certificate authorities, parsed once for all connections instead of once for each. */
#pragma once

#include "common/error.h"

#include <openssl/types.h>

/*
 * Makes `tls` trust `bundle` alone, which is a PEM file or a hashed directory. NULL stands for all
 * that curl and Python's requests would trust: the system's, and those that the environment names.
 */
int ca_store_apply(SSL_CTX *tls, const char *bundle, struct error *error);
/* Adds to a certificate's rejection where authorities were looked for. */
int ca_store_explain(const char *bundle, struct error *error);
