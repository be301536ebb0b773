/* One set of credentials for a whole job: its agents, its sstage commands and its own programs. */
#pragma once

#include "common/script_env.h"
#include "job/state/job.h"

/* For an agent. `ask` reaches the first node's, and is NULL on that node. */
void credential_broker_init(struct job *job,
                            struct json_object *(*ask)(void *context, struct json_object *request,
                                                       struct error *error),
                            void *context);
/* For a command: takes credentials from the agent of the job that it runs in, if there is one. */
void credential_broker_borrow(struct keyring *keyring);
/* For the epilog: what has been imported is all there is. */
void credential_broker_seal(struct keyring *keyring);

/*
 * Just before the script: keeps the credentials fresh from now on, and serves an instance role to
 * the job's programs if staging used one. Amends and saves `launch` to match.
 */
int credential_broker_begin(struct job *job, struct script_env *script_env, struct error *error);
/* Resolves a late rule's credentials for the epilog. A failure shows when the rule runs. */
void credential_broker_cover_outputs(struct job *job);
/* Answers a request for credentials. Returns 1 if it is some other request. */
int credential_broker_answer(void *job, struct json_object *request, struct json_object *reply,
                             struct error *error);
/* The job's AWS credentials, as credential_process prints them. `profile` may be NULL. */
struct json_object *credential_broker_ask_for_aws(const char *profile, struct error *error);
