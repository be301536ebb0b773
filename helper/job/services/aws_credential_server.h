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

struct role_server {
    struct server server;
    struct identity *identity;
    unsigned port; /* wanted, and then got; 0 for any */
    char token[ROLE_TOKEN_DIGITS + 1];
};

/* Does nothing unless the default AWS identity is an instance role. A token that is set is kept. */
void role_server_start(struct role_server *roles, struct keyring *keyring);
/* Sets the variables that lead an SDK to it, if it runs. */
void role_server_describe(const struct role_server *roles, struct launch *launch);
/* The reverse, before starting it: these may be NULL. */
void role_server_wish(struct role_server *roles, const char *url, const char *token);
