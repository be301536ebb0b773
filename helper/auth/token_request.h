/* One request to a service that hands out credentials. */
#pragma once

#include "auth/credentials.h"
#include "net/http.h"

#define AUTO_TOKEN_REQUEST __attribute__((cleanup(token_request_free)))

enum reach {
    REACH_SERVICE,  /* through any proxy */
    REACH_LOCAL,    /* directly */
    REACH_METADATA, /* directly, and it may well not exist: it gets under a second */
};

struct token_request {
    const char *what; /* names the service in errors */
    const char *method;
    enum reach reach;
    const char *ca_bundle;
    struct strings headers;
    struct strings form; /* "name=value", encoded; sent as the body */
    const char *body;

    struct http_response response; /* its status is 0 if nothing answered */
    struct json_object *json;      /* if the body was that */
};

/* Fails on any answer but success, with what the service said. */
int token_request_send(struct token_request *request, const char *url, struct call *call);
/*
 * After a failure at a metadata address: 0 if that only shows that the machine has no identity for
 * us. What the service said is then added to the origin of `credentials`, which must have one.
 */
int token_request_unless_absent(const struct token_request *request,
                                struct credentials *credentials, const struct call *call);
/* Asks a metadata service that may not exist. Returns 1 for an answer, 0 for no identity. */
int token_request_from_metadata(struct token_request *request, const char *url,
                                struct credentials *credentials, struct call *call);
void token_request_add_field(struct token_request *request, const char *name, const char *value);
/* Reads OAuth's access_token and its lifetime from the answer. */
int token_request_read_token(const struct token_request *request, struct credentials *credentials,
                             struct error *error);
void token_request_free(struct token_request *request);

/* The file's contents without the white space around them. */
char *token_request_token_file(const char *path, struct error *error);
