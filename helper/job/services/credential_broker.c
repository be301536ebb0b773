#include "job/services/credential_broker.h"

#include "auth/sources.h"
#include "common/plugin_protocol.h"
#include "job/services/epilog_credentials.h"
#include "job/state/job_file.h"
#include "rpc/control_socket.h"
#include "stores/store.h"

#define REQUEST "credentials"
#define JOBS_OWN_AWS "aws"

static struct json_object *new_request(const char *name, uint64_t rejected)
{
    struct json_object *request = json_object_new_object();
    json_set_text(request, REQUEST, name);
    json_set_number(request, "rejected", rejected);
    return request;
}

static enum upstream_answer read_reply(struct json_object *reply, struct credentials *credentials,
                                       struct error *error)
{
    if (json_text(reply, "failure"))
        return error_set_kind(error, (enum error_kind)json_number(reply, "kind"), "%s",
                              json_text(reply, "failure"));
    if (!json_member(reply, "given", json_type_object))
        return UPSTREAM_DECLINED;
    credentials_from_json(json_member(reply, "given", json_type_object), credentials);
    return UPSTREAM_GIVEN;
}

static enum upstream_answer ask_leader(void *context, const char *name, uint64_t rejected,
                                       struct credentials *credentials, struct error *error)
{
    struct job *job = context;
    AUTO_JSON struct json_object *request = new_request(name, rejected);
    json_set_flag(request, "other-node", true);
    AUTO_JSON struct json_object *reply =
        job->host.ask_leader(job->host.leader_context, request, error);
    return reply ? read_reply(reply, credentials, error) : UPSTREAM_FAILED;
}

static void deposit_again(void *job)
{
    epilog_credentials_deposit(job);
}

void credential_broker_init(struct credential_broker *broker, struct job *job)
{
    *broker = (struct credential_broker){job, .aws_server.server = SERVER_IDLE};
}

void credential_broker_connect(struct job *job,
                               struct json_object *(*ask)(void *context,
                                                          struct json_object *request,
                                                          struct error *error),
                               void *context)
{
    job->host.ask_leader = ask;
    job->host.leader_context = context;
    keyring_hook(job->engine.stores.keyring,
                 &(struct keyring_hooks){ask ? ask_leader : NULL, deposit_again, job});
}

static enum upstream_answer ask_agent(void *context, const char *name, uint64_t rejected,
                                      struct credentials *credentials, struct error *error)
{
    (void)context;
    AUTO_JSON struct json_object *request = new_request(name, rejected);
    json_set_number(request, "environment", sources_environment(name));
    AUTO_JSON struct json_object *reply = control_ask(request, error);
    return read_reply(reply, credentials, error);
}

void credential_broker_use_agent(struct keyring *keyring)
{
    if (text_from_environment(STAGE_DIR_VARIABLE))
        keyring_hook(keyring, &(struct keyring_hooks){ask_agent});
}

int credential_broker_begin(struct credential_broker *broker, struct script_env *script_env,
                            struct error *error)
{
    struct job *job = broker->job;
    struct keyring *keyring = job->engine.stores.keyring;
    aws_credential_server_start(&broker->aws_server, keyring);
    aws_credential_server_describe(&broker->aws_server, script_env);
    broker->own_aws = keyring_find(keyring, "aws:");
    keyring_keep_fresh(keyring);
    return broker->aws_server.server.listener < 0
               ? 0
               : job_file_save_script_env(&job->identity, script_env, error);
}

static void resolve(struct job *job, const struct route *route)
{
    const struct location *remote = route_remote(route);
    struct call call = {0};
    struct store *store = remote->scheme == SCHEME_FILE ? NULL
                                                        : registry_open(&job->engine.stores, remote,
                                                                        route->rule, &call.error);
    if (store && store->identity)
        identity_get(store->identity, &call);
}

void credential_broker_cover_outputs(struct job *job)
{
    for (size_t i = 0; i < job->plan.count; i++)
        if (job->plan.expanded.rules[i].kind != RULE_IN)
            resolve(job, &job->plan.routes[i]);
    epilog_credentials_deposit(job);
}

int credential_broker_answer(void *context, struct json_object *request, struct json_object *reply,
                             struct error *error)
{
    (void)error;
    const struct credential_broker *broker = context;
    struct keyring *keyring = broker->job->engine.stores.keyring;
    const char *name = json_text(request, REQUEST);
    if (!name)
        return 1;
    if (text_equal(name, JOBS_OWN_AWS))
        name = FIRST_OF(broker->own_aws, "aws:");
    /* A script that has set other credentials for a command means those. */
    uint64_t environment = json_number(request, "environment");
    if (environment && environment != sources_environment(name))
        return 0;
    struct identity *identity = keyring_identity(keyring, name);
    struct call call = {0};
    if (json_number(request, "rejected"))
        identity_reject(identity, json_number(request, "rejected"), &call);
    const struct credentials *credentials = identity_get(identity, &call);
    if (!credentials) {
        json_set_text(reply, "failure", call.error.text);
        json_set_number(reply, "kind", call.error.kind);
    } else if (!credentials->of_machine || !json_flag(request, "other-node")) {
        json_object_object_add(reply, "given", credentials_to_json(credentials));
    }
    return 0;
}

struct json_object *credential_broker_ask_for_aws(const char *profile, struct error *error)
{
    AUTO_FREE char *name = profile ? text_format("aws:%s", profile) : text_copy(JOBS_OWN_AWS);
    AUTO_JSON struct json_object *request = new_request(name, 0);
    AUTO_JSON struct json_object *reply = control_ask(request, error);
    struct credentials credentials = {0};
    struct json_object *json = NULL;
    if (reply && read_reply(reply, &credentials, error) != UPSTREAM_FAILED) {
        if (credentials_exist(&credentials))
            json = credentials_to_aws_json(&credentials, "SessionToken");
        else
            error_set(error, "the job has no AWS credentials: none in %s",
                      FIRST_OF(credentials.fields[CREDENTIAL_ORIGIN], "its agent"));
    }
    credentials_clear(&credentials);
    return json;
}
