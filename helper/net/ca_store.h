/* Certificate authorities, parsed once for all connections instead of once for each. */
#pragma once

#include "common/error.h"

#include <openssl/x509_vfy.h>

/* `bundle` is a PEM file, or NULL for the system's. The result lives as long as the process. */
X509_STORE *ca_store_load(const char *bundle, struct error *error);
