#include "job/services/epilog_credentials.h"

#include "common/plugin_protocol.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How to reach a store and how to show a date; nothing that makes a library load code. */
static bool is_needed(const char *variable)
{
    static const char *const STARTS[] = {"AWS_",      "AZURE_STORAGE_",   "STORAGE_EMULATOR_HOST=",
                                         "SSL_CERT_", "CURL_CA_BUNDLE=",  "REQUESTS_CA_BUNDLE=",
                                         "HOME=",     "XDG_CONFIG_HOME=", "SLURM_CONF=",
                                         "TZ="};
    for (size_t i = 0; i < COUNT_OF(STARTS); i++)
        if (text_starts(variable, STARTS[i]))
            return true;
    AUTO_FREE char *name = text_slice(variable, strcspn(variable, "="));
    return text_ends(name, "_proxy") || text_ends(name, "_PROXY");
}

struct json_object *epilog_credentials_describe(struct job *job, bool for_this_node)
{
    struct json_object *json = json_object_new_object();
    json_object_object_add(json, "credentials",
                           keyring_export(job->engine.stores.keyring, for_this_node));
    return json;
}

void epilog_credentials_adopt(struct job *job, struct json_object *description)
{
    keyring_import(job->engine.stores.keyring,
                   json_member(description, "credentials", json_type_object));
}

void epilog_credentials_deposit(struct job *job)
{
    if (!job->host.ask_root)
        return;
    AUTO_STRINGS struct strings variables = {0};
    for (char **variable = environ; *variable; variable++)
        if (is_needed(*variable))
            strings_add(&variables, *variable);
    /* Otherwise one thread's older deposit could replace another's. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    AUTO_JSON struct json_object *json = epilog_credentials_describe(job, true);
    json_set_strings(json, "environment", &variables);
    job->host.ask_root(REQUEST_SECRETS, json_line(json));
    pthread_mutex_unlock(&lock);
}

static enum upstream_answer refuse(void *context, const char *name, uint64_t rejected,
                                   struct credentials *credentials, struct error *error)
{
    (void)context, (void)name, (void)rejected, (void)credentials;
    return error_set(
        error, "the job's credentials are missing or have expired, and the epilog fetches none");
}

void epilog_credentials_restore(struct job *job, const char *deposit)
{
    struct error ignored;
    AUTO_JSON struct json_object *json = json_parse(deposit, "the deposit", &ignored);
    AUTO_STRINGS struct strings variables = {0};
    json_strings(json, "environment", &variables);
    for (size_t i = 0; i < variables.count; i++) {
        char *value = strchr(variables.items[i], '=');
        if (value && is_needed(variables.items[i])) {
            *value++ = '\0';
            setenv(variables.items[i], value, true);
        }
    }
    epilog_credentials_adopt(job, json);
    keyring_hook(job->engine.stores.keyring, &(struct keyring_hooks){refuse});
}
