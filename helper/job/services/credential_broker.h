/* One set of credentials for a whole job: its agents, its sstage commands and its own programs. */
#pragma once

#include "job/services/aws_credential_server.h"
#include "job/state/job.h"

struct credential_broker {
    struct job *job;
    const char *own_aws; /* the identity that `sstage credentials` gives; the keyring's text */
    struct aws_credential_server aws_server;
};

void credential_broker_init(struct credential_broker *broker, struct job *job);
/* For an agent. `ask` reaches the leader, and is NULL in the leader itself. */
void credential_broker_connect(struct job *job,
                               struct json_object *(*ask)(void *context,
                                                          struct json_object *request,
                                                          struct error *error),
                               void *context);
/* For a command: takes credentials from the agent of the job that it runs in, if there is one. */
void credential_broker_use_agent(struct keyring *keyring);

/*
 * Just before the script: keeps the credentials fresh from now on, and serves an instance role to
 * the job's programs if staging used one. Amends and saves `script_env` to match.
 */
int credential_broker_begin(struct credential_broker *broker, struct script_env *script_env,
                            struct error *error);
/* Resolves a late rule's credentials for the epilog. A failure shows when the rule runs. */
void credential_broker_cover_outputs(struct job *job);
/* A control_handler, for the broker. Returns 1 unless the request is for credentials. */
int credential_broker_answer(void *context, struct json_object *request, struct json_object *reply,
                             struct error *error);
/* The job's AWS credentials, as credential_process prints them. `profile` may be NULL. */
struct json_object *credential_broker_ask_for_aws(const char *profile, struct error *error);
