/* Looks an Azure ML datastore up: its container, and the credentials to reach it. */
#include "auth/azure.h"
#include "auth/sources.h"
#include "auth/token_request.h"

#define API_VERSION "?api-version=2024-04-01"
#define MANAGEMENT "https://management.azure.com"

/* The name is "subscriptions/S/resourcegroups/G/workspaces/W/datastores/D", or its last two. */
static char *locate(const char *datastore, struct error *error)
{
    AUTO_STRINGS struct strings words = {0};
    strings_split(&words, datastore, "/");
    bool is_full = words.count == 8;
    const char *subscription =
        is_full ? words.items[1] : text_from_environment("AZUREML_ARM_SUBSCRIPTION");
    const char *group =
        is_full ? words.items[3] : text_from_environment("AZUREML_ARM_RESOURCEGROUP");
    const char *workspace =
        is_full ? words.items[5] : text_from_environment("AZUREML_ARM_WORKSPACE_NAME");
    if (!subscription || !group || !workspace || words.count == 0) {
        error_set(error, "the short form of a datastore needs AZUREML_ARM_SUBSCRIPTION, "
                         "AZUREML_ARM_RESOURCEGROUP and AZUREML_ARM_WORKSPACE_NAME");
        return NULL;
    }
    return text_format(
        "%s/subscriptions/%s/resourceGroups/%s/providers/Microsoft.MachineLearningServices/"
        "workspaces/%s/datastores/%s",
        FIRST_OF(text_from_environment("AZURE_RESOURCE_MANAGER_URL"), MANAGEMENT), subscription,
        group, workspace, words.items[words.count - 1]);
}

static int ask(struct token_request *request, const struct credentials *manager, const char *base,
               const char *action, struct call *call)
{
    AUTO_FREE char *url = text_format("%s%s" API_VERSION, base, action);
    strings_take(&request->headers,
                 text_format("authorization:Bearer %s", manager->fields[CREDENTIAL_TOKEN]));
    return token_request_send(request, url, call);
}

static int look_up(const char *base, const struct credentials *manager,
                   struct credentials *credentials, struct call *call)
{
    AUTO_TOKEN_REQUEST struct token_request description = {"Azure ML"};
    if (ask(&description, manager, base, "", call) < 0)
        return -1;
    struct json_object *properties = json_member(description.json, "properties", json_type_object);
    const char *account = json_text(properties, "accountName");
    const char *container =
        FIRST_OF(json_text(properties, "containerName"), json_text(properties, "filesystem"));
    if (!account || !container)
        return error_set(&call->error, "a datastore of the type %.40s is not supported",
                         FIRST_OF(json_text(properties, "datastoreType"), "unknown"));
    credentials_set(credentials, CREDENTIAL_ID, account);
    credentials->fields[CREDENTIAL_URL] = text_format(
        "%s://%s.blob.%s/%s", FIRST_OF(json_text(properties, "protocol"), "https"), account,
        FIRST_OF(json_text(properties, "endpoint"), "core.windows.net"), container);
    const char *kind =
        json_text(json_member(properties, "credentials", json_type_object), "credentialsType");
    if (!text_equal(kind, "AccountKey") && !text_equal(kind, "Sas"))
        return azure_get_token(AZURE_STORAGE_RESOURCE, credentials, call);
    AUTO_TOKEN_REQUEST struct token_request secrets = {"Azure ML", "POST"};
    if (ask(&secrets, manager, base, "/listSecrets", call) < 0)
        return -1;
    credentials_set(credentials, CREDENTIAL_SECRET, json_text(secrets.json, "key"));
    credentials_set(credentials, CREDENTIAL_QUERY, json_text(secrets.json, "sasToken"));
    credentials_set(credentials, CREDENTIAL_ORIGIN, "the datastore");
    return credentials_exist(credentials)
               ? 0
               : error_set(&call->error, "Azure ML gave neither a key nor a signature");
}

int azureml_resolve(const char *datastore, struct credentials *credentials, struct call *call)
{
    struct credentials manager = {0};
    AUTO_FREE char *base = locate(datastore, &call->error);
    int result = base ? azure_get_token(MANAGEMENT, &manager, call) : -1;
    if (result == 0 && !credentials_exist(&manager))
        result = error_set(&call->error, "found no credentials in %s",
                           manager.fields[CREDENTIAL_ORIGIN]);
    if (result == 0)
        result = look_up(base, &manager, credentials, call);
    credentials_clear(&manager);
    return result < 0 ? error_prefix(&call->error, "cannot look the datastore up") : 0;
}
