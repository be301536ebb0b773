/*
 * Hands an AWS instance role to the job's own programs, so that they need not each ask the metadata
 * service. It speaks the container-credentials protocol on loopback, to those who know the job's
 * token.
 */
#pragma once

#include "auth/keyring.h"
#include "common/script_env.h"
#include "net/server.h"

#define ROLE_TOKEN_DIGITS 48

struct aws_credential_server {
    struct server server;
    struct identity *identity;
    unsigned port; /* wanted, and then got; 0 for any */
    char token[ROLE_TOKEN_DIGITS + 1];
};

/* Does nothing unless the default AWS identity is an instance role. A token that is set is kept. */
void aws_credential_server_start(struct aws_credential_server *aws_server, struct keyring *keyring);
/* Sets the variables that lead an SDK to it, if it runs. */
void aws_credential_server_describe(const struct aws_credential_server *aws_server,
                                    struct script_env *script_env);
/* The reverse, before starting it: these may be NULL. */
void aws_credential_server_reuse(struct aws_credential_server *aws_server, const char *url,
                                 const char *token);
