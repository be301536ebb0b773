/* The services and programs that the AWS chain asks. */
#pragma once

#include "auth/credentials.h"
#include "config/aws_config.h"
#include "net/http.h"

struct aws_role {
    const char *arn;
    const char *session_name; /* may be NULL, as may the next two */
    const char *external_id;
    const char *duration;
    const struct credentials *source; /* or: */
    const char *web_identity_token_file;
};

int aws_assume_role(const struct aws_config *config, const char *profile,
                    const struct aws_role *role, struct credentials *credentials,
                    struct call *call);
int aws_run_process(const char *command_line, struct credentials *credentials, struct error *error);
/* These two leave the credentials empty if there is no such service. */
int aws_ask_container(struct credentials *credentials, struct call *call);
int aws_ask_instance(const struct aws_config *config, const char *profile,
                     struct credentials *credentials, struct call *call);
