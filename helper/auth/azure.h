/* Azure's credentials: what the environment says of a storage account, and tokens. */
#pragma once

#include "auth/credentials.h"
#include "net/http.h"

struct azure_account {
    char *name;
    char *url; /* of its blob service, if a connection string gives one */
    char *key;
    char *signature;
};

void azure_account_from_environment(struct azure_account *account);
void azure_account_free(struct azure_account *account);
/* Leaves the credentials empty if this process has no identity. */
int azure_get_token(const char *resource, struct credentials *credentials, struct call *call);

#define AZURE_STORAGE_RESOURCE "https://storage.azure.com"
#define AZURE_TOKEN_SOURCES                                                                        \
    "$AZURE_CLIENT_SECRET, $AZURE_CLIENT_CERTIFICATE_PATH, $AZURE_FEDERATED_TOKEN_FILE or a "      \
    "managed identity"
