#include "auth/azure.h"

#include "auth/jwt.h"
#include "auth/sources.h"
#include "auth/token_request.h"
#include "plan/url.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define ASSERTION_SECONDS 600
#define SERIAL_DIGITS 32

static char *connection_field(const char *key)
{
    AUTO_STRINGS struct strings fields = {0};
    strings_split(&fields, FIRST_OF(text_from_environment("AZURE_STORAGE_CONNECTION_STRING"), ""),
                  ";");
    for (size_t i = 0; i < fields.count; i++) {
        char *value = fields.items[i];
        char *name = strsep(&value, "=");
        if (value && strcasecmp(text_trim(name), key) == 0)
            return text_copy(text_trim(value));
    }
    return NULL;
}

static char *account_field(const char *key, const char *variable, const char *other_variable)
{
    char *value = connection_field(key);
    return value ? value
                 : text_copy(FIRST_OF(text_from_environment(variable),
                                      text_from_environment(other_variable)));
}

void azure_account_from_environment(struct azure_account *account)
{
    *account = (struct azure_account){
        account_field("AccountName", "AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"),
        connection_field("BlobEndpoint"),
        account_field("AccountKey", "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"),
        account_field("SharedAccessSignature", "AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY")};
    AUTO_FREE char *suffix = connection_field("EndpointSuffix");
    AUTO_FREE char *protocol = connection_field("DefaultEndpointsProtocol");
    AUTO_FREE char *host = account->url ? url_host(account->url) : NULL;
    if (!account->name && host)
        account->name = text_slice(host, strcspn(host, "."));
    if (!account->url && account->name && suffix)
        account->url =
            text_format("%s://%s.blob.%s", FIRST_OF(protocol, "https"), account->name, suffix);
}

void azure_account_free(struct azure_account *account)
{
    free(account->name);
    free(account->url);
    free(account->key);
    free(account->signature);
}

static char *sign_with_certificate(const char *path, const char *client, const char *url,
                                   struct error *error)
{
    AUTO_FREE char *pem = token_request_token_file(path, error);
    if (!pem)
        return NULL;
    AUTO_FREE char *thumbprint = jwt_thumbprint(pem);
    if (!thumbprint) {
        error_set(error, "%s holds no certificate in PEM form; PKCS #12 is not supported", path);
        return NULL;
    }
    char serial[SERIAL_DIGITS + 1];
    text_random(serial, sizeof(serial));
    uint64_t now = (uint64_t)time(NULL);
    AUTO_JSON struct json_object *header = json_object_new_object();
    AUTO_JSON struct json_object *claims = json_object_new_object();
    json_set_text(header, "x5t", thumbprint);
    json_set_text(claims, "aud", url);
    json_set_text(claims, "iss", client);
    json_set_text(claims, "sub", client);
    json_set_text(claims, "jti", serial);
    json_set_number(claims, "nbf", now);
    json_set_number(claims, "exp", now + ASSERTION_SECONDS);
    char *assertion = jwt_sign(header, claims, pem,
                               text_from_environment("AZURE_CLIENT_CERTIFICATE_PASSWORD"), error);
    if (!assertion)
        error_prefix(error, "%s", path);
    return assertion;
}

/* How an application proves itself, in the order of Azure's own libraries. */
enum proof {
    PROOF_SECRET,
    PROOF_CERTIFICATE,
    PROOF_FEDERATION,
    PROOF_COUNT
};

static const char *const PROOF_VARIABLES[PROOF_COUNT] = {
    "AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"};

static int add_proof(struct token_request *request, enum proof proof, const char *client,
                     const char *url, struct error *error)
{
    const char *value = getenv(PROOF_VARIABLES[proof]);
    if (proof == PROOF_SECRET) {
        token_request_add_field(request, "client_secret", value);
        return 0;
    }
    AUTO_FREE char *assertion = proof == PROOF_CERTIFICATE
                                    ? sign_with_certificate(value, client, url, error)
                                    : token_request_token_file(value, error);
    token_request_add_field(request, "client_assertion", assertion);
    token_request_add_field(request, "client_assertion_type",
                            "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
    return assertion ? 0 : -1;
}

static int ask_directory(enum proof proof, const char *resource, struct credentials *credentials,
                         struct call *call)
{
    const char *tenant = text_from_environment("AZURE_TENANT_ID");
    const char *client = text_from_environment("AZURE_CLIENT_ID");
    if (!tenant || !client)
        return error_set(&call->error, "%s needs AZURE_TENANT_ID and AZURE_CLIENT_ID",
                         PROOF_VARIABLES[proof]);
    const char *host =
        FIRST_OF(text_from_environment("AZURE_AUTHORITY_HOST"), "login.microsoftonline.com");
    AUTO_FREE char *url =
        text_format("%s%s%s%s/oauth2/v2.0/token", strstr(host, "://") ? "" : "https://", host,
                    text_ends(host, "/") ? "" : "/", tenant);
    AUTO_TOKEN_REQUEST struct token_request request = {"Microsoft Entra ID"};
    AUTO_FREE char *scope = text_format("%s/.default", resource);
    token_request_add_field(&request, "grant_type", "client_credentials");
    token_request_add_field(&request, "client_id", client);
    token_request_add_field(&request, "scope", scope);
    text_replace(&credentials->fields[CREDENTIAL_ORIGIN],
                 text_format("$%s", PROOF_VARIABLES[proof]));
    if (add_proof(&request, proof, client, url, &call->error) < 0 ||
        token_request_send(&request, url, call) < 0)
        return -1;
    return token_request_read_token(&request, credentials, &call->error);
}

/* App Service, Azure ML, and last a virtual machine's metadata service. */
static const struct {
    const char *endpoint_variable;
    const char *secret_variable;
    const char *header;
    const char *version;
    const char *client_parameter;
} MANAGED_HOSTS[] = {
    {"IDENTITY_ENDPOINT", "IDENTITY_HEADER", "x-identity-header", "2019-08-01", "client_id"},
    {"MSI_ENDPOINT", "MSI_SECRET", "secret", "2017-09-01", "clientid"},
    {NULL, NULL, "metadata", "2018-02-01", "client_id"},
};

static int ask_managed_identity(const char *resource, struct credentials *credentials,
                                struct call *call)
{
    size_t kind = 0;
    while (MANAGED_HOSTS[kind].endpoint_variable &&
           !(text_from_environment(MANAGED_HOSTS[kind].endpoint_variable) &&
             text_from_environment(MANAGED_HOSTS[kind].secret_variable)))
        kind++;
    bool is_machine = !MANAGED_HOSTS[kind].endpoint_variable;
    AUTO_TOKEN_REQUEST struct token_request request = {"the managed identity",
                                                       .reach = REACH_LOCAL};
    strings_take(&request.headers,
                 text_format("%s:%s", MANAGED_HOSTS[kind].header,
                             is_machine ? "true" : getenv(MANAGED_HOSTS[kind].secret_variable)));
    AUTO_BUFFER struct buffer url = {0};
    if (is_machine)
        buffer_add_format(&url, "%s/metadata/identity/oauth2/token",
                          FIRST_OF(text_from_environment("AZURE_POD_IDENTITY_AUTHORITY_HOST"),
                                   "http://169.254.169.254"));
    else
        buffer_add_text(&url, getenv(MANAGED_HOSTS[kind].endpoint_variable));
    buffer_add_format(&url, "?api-version=%s&resource=", MANAGED_HOSTS[kind].version);
    url_add_encoded(&url, resource, false);
    const char *client = FIRST_OF(text_from_environment("AZURE_CLIENT_ID"),
                                  text_from_environment("DEFAULT_IDENTITY_CLIENT_ID"));
    if (client) {
        buffer_add_format(&url, "&%s=", MANAGED_HOSTS[kind].client_parameter);
        url_add_encoded(&url, client, false);
    }
    int found = is_machine ? token_request_from_metadata(&request, url.data, credentials, call)
                           : token_request_send(&request, url.data, call);
    char **origin = &credentials->fields[CREDENTIAL_ORIGIN];
    /* A machine with several identities asks for a "clientId". */
    if (is_machine && !found && !client && strstr(*origin, "clientId"))
        text_replace(origin, text_format("%s; set AZURE_CLIENT_ID", *origin));
    if (found < 0 || (is_machine && !found))
        return found;
    credentials->of_machine = is_machine;
    credentials_set(credentials, CREDENTIAL_ORIGIN, request.what);
    return token_request_read_token(&request, credentials, &call->error);
}

int azure_get_token(const char *resource, struct credentials *credentials, struct call *call)
{
    credentials_set(credentials, CREDENTIAL_ORIGIN,
                    text_equal(resource, AZURE_STORAGE_RESOURCE)
                        ? "$AZURE_STORAGE_CONNECTION_STRING, $AZURE_STORAGE_ACCOUNT_KEY, "
                          "$AZURE_STORAGE_SAS_TOKEN, " AZURE_TOKEN_SOURCES
                        : AZURE_TOKEN_SOURCES);
    for (enum proof proof = 0; proof < PROOF_COUNT; proof++)
        if (text_from_environment(PROOF_VARIABLES[proof]))
            return ask_directory(proof, resource, credentials, call);
    if (text_from_environment("AZURE_USERNAME") && text_from_environment("AZURE_PASSWORD"))
        return error_set(&call->error,
                         "signing in with AZURE_USERNAME and AZURE_PASSWORD is not supported");
    return ask_managed_identity(resource, credentials, call);
}

/* A key or signature for one account is not shown to another. */
int azure_resolve(const char *name, struct credentials *credentials, struct call *call)
{
    struct azure_account account;
    azure_account_from_environment(&account);
    credentials_set(credentials, CREDENTIAL_ID, name);
    if (!account.name || strcasecmp(account.name, name) == 0) {
        credentials_set(credentials, CREDENTIAL_SECRET, account.key);
        credentials_set(credentials, CREDENTIAL_QUERY, account.key ? NULL : account.signature);
        credentials_set(credentials, CREDENTIAL_ORIGIN, "the environment");
    }
    azure_account_free(&account);
    return credentials_exist(credentials)
               ? 0
               : azure_get_token(AZURE_STORAGE_RESOURCE, credentials, call);
}
