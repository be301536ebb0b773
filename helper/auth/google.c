/* Google's application default credentials. */
#include "auth/jwt.h"
#include "auth/sources.h"
#include "auth/token_request.h"
#include "common/path.h"
#include "net/base64.h"

#include <string.h>
#include <time.h>

#define SCOPE "https://www.googleapis.com/auth/cloud-platform"
#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define SERVICE "Google's token service"
#define ASSERTION_SECONDS 3600
#define UNIVERSE "googleapis.com"

static int describe_service_account(struct json_object *file, struct token_request *request,
                                    struct error *error)
{
    uint64_t now = (uint64_t)time(NULL);
    AUTO_JSON struct json_object *header = json_object_new_object();
    AUTO_JSON struct json_object *claims = json_object_new_object();
    json_set_text(header, "kid", json_text(file, "private_key_id"));
    json_set_text(claims, "iss", json_text(file, "client_email"));
    json_set_text(claims, "scope", SCOPE);
    json_set_text(claims, "aud", TOKEN_URL);
    json_set_number(claims, "iat", now);
    json_set_number(claims, "exp", now + ASSERTION_SECONDS);
    AUTO_FREE char *assertion =
        jwt_sign(header, claims, FIRST_OF(json_text(file, "private_key"), ""), NULL, error);
    if (!assertion)
        return -1;
    token_request_add_field(request, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
    token_request_add_field(request, "assertion", assertion);
    return 0;
}

static void describe_user(struct json_object *file, struct token_request *request)
{
    static const char *const FIELDS[] = {"client_id", "client_secret", "refresh_token"};
    token_request_add_field(request, "grant_type", "refresh_token");
    for (size_t i = 0; i < COUNT_OF(FIELDS); i++)
        token_request_add_field(request, FIELDS[i], json_text(file, FIELDS[i]));
}

/* Google's federation takes a client's name and secret in this way, and not in the form. */
static void add_client(struct json_object *file, struct token_request *request)
{
    AUTO_FREE char *pair = text_format("%s:%s", FIRST_OF(json_text(file, "client_id"), ""),
                                       FIRST_OF(json_text(file, "client_secret"), ""));
    AUTO_FREE char *encoded = base64_encode(pair, strlen(pair));
    strings_take(&request->headers, text_format("authorization:Basic %s", encoded));
}

static void describe_federated_user(struct json_object *file, struct token_request *request)
{
    add_client(file, request);
    token_request_add_field(request, "grant_type", "refresh_token");
    token_request_add_field(request, "refresh_token", json_text(file, "refresh_token"));
}

static int check_source(struct json_object *source, struct error *error)
{
    static const char *const UNSUPPORTED[] = {"environment_id", "executable", "certificate"};
    for (size_t i = 0; i < COUNT_OF(UNSUPPORTED); i++)
        if (json_object_object_get(source, UNSUPPORTED[i]))
            return error_set(
                error,
                "a credential_source with '%s' is not supported, only one with 'file' or 'url'",
                UNSUPPORTED[i]);
    return json_text(source, "file") || json_text(source, "url")
               ? 0
               : error_set(error, "its credential_source has neither 'file' nor 'url'");
}

static char *fetch_subject(struct json_object *source, struct call *call)
{
    if (check_source(source, &call->error) < 0)
        return NULL;
    if (json_text(source, "file"))
        return token_request_token_file(json_text(source, "file"), &call->error);
    /* Plain HTTP means a service on this machine, which no proxy could reach. */
    const char *url = json_text(source, "url");
    AUTO_TOKEN_REQUEST struct token_request request = {
        "the credential_source", .reach = text_starts(url, "https:") ? REACH_SERVICE : REACH_LOCAL};
    struct json_object *headers = json_member(source, "headers", json_type_object);
    struct json_object_iter header;
    if (headers)
        json_object_object_foreachC (headers, header)
            strings_take(
                &request.headers,
                text_format("%s:%s", header.key, FIRST_OF(json_text(headers, header.key), "")));
    return token_request_send(&request, url, call) < 0 ? NULL : buffer_take(&request.response.body);
}

static int describe_exchange(struct json_object *file, struct token_request *request,
                             struct call *call)
{
    struct json_object *source = json_member(file, "credential_source", json_type_object);
    const char *field =
        json_text(json_member(source, "format", json_type_object), "subject_token_field_name");
    AUTO_FREE char *subject = fetch_subject(source, call);
    AUTO_JSON struct json_object *wrapper =
        subject && field ? json_parse(subject, "the subject token", &call->error) : NULL;
    if (!subject || (field && !wrapper))
        return -1;
    if (field && !json_text(wrapper, field))
        return error_set(&call->error, "the subject token has no field '%s'", field);
    /* A workforce pool is billed to its client's project, or else to the one that the file names.
     */
    const char *project = json_text(file, "workforce_pool_user_project");
    if (json_text(file, "client_id")) {
        add_client(file, request);
    } else if (project) {
        AUTO_JSON struct json_object *options = json_object_new_object();
        json_set_text(options, "userProject", project);
        token_request_add_field(request, "options", json_line(options));
    }
    token_request_add_field(request, "grant_type",
                            "urn:ietf:params:oauth:grant-type:token-exchange");
    token_request_add_field(request, "requested_token_type",
                            "urn:ietf:params:oauth:token-type:access_token");
    token_request_add_field(request, "audience", json_text(file, "audience"));
    token_request_add_field(request, "scope", SCOPE);
    token_request_add_field(request, "subject_token", field ? json_text(wrapper, field) : subject);
    token_request_add_field(request, "subject_token_type", json_text(file, "subject_token_type"));
    return 0;
}

static int impersonate(struct json_object *file, struct credentials *credentials, struct call *call)
{
    const char *url = json_text(file, "service_account_impersonation_url");
    if (!url)
        return 0;
    AUTO_STRINGS struct strings delegates = {0};
    json_strings(file, "delegates", &delegates);
    AUTO_JSON struct json_object *question = json_object_new_object();
    json_set_strings(question, "scope", &(struct strings){(char *[]){SCOPE, NULL}, 1});
    if (delegates.count > 0)
        json_set_strings(question, "delegates", &delegates);
    AUTO_TOKEN_REQUEST struct token_request request = {"Google's impersonation service",
                                                       .body = json_line(question)};
    strings_add(&request.headers, "content-type:application/json");
    strings_take(&request.headers,
                 text_format("authorization:Bearer %s", credentials->fields[CREDENTIAL_TOKEN]));
    if (token_request_send(&request, url, call) < 0)
        return -1;
    credentials_set(credentials, CREDENTIAL_TOKEN, json_text(request.json, "accessToken"));
    credentials->expires = credentials_parse_time(json_text(request.json, "expireTime"));
    return credentials_exist(credentials)
               ? 0
               : error_set(&call->error, "%s gave no access token", request.what);
}

static int log_in(struct json_object *file, struct credentials *credentials, struct call *call)
{
    const char *universe = FIRST_OF(json_text(file, "universe_domain"), UNIVERSE);
    if (!text_equal(universe, UNIVERSE))
        return error_set(&call->error, "the universe_domain '%.80s' is not supported", universe);
    const char *type = FIRST_OF(json_text(file, "type"), "");
    AUTO_TOKEN_REQUEST struct token_request request = {SERVICE};
    int result = 0;
    if (text_equal(type, "service_account"))
        result = describe_service_account(file, &request, &call->error);
    else if (text_equal(type, "authorized_user"))
        describe_user(file, &request);
    else if (text_equal(type, "external_account_authorized_user"))
        describe_federated_user(file, &request);
    else if (text_equal(type, "external_account"))
        result = describe_exchange(file, &request, call);
    else
        result = error_set(&call->error, "the type '%.40s' is not supported", type);
    const char *url =
        FIRST_OF(json_text(file, "token_url"), json_text(file, "token_uri"), TOKEN_URL);
    if (result < 0 || token_request_send(&request, url, call) < 0 ||
        token_request_read_token(&request, credentials, &call->error) < 0)
        return -1;
    return impersonate(file, credentials, call);
}

static int from_file(struct json_object *file, struct credentials *credentials, struct call *call)
{
    credentials_set(credentials, CREDENTIAL_PROJECT, json_text(file, "quota_project_id"));
    if (!text_equal(json_text(file, "type"), "impersonated_service_account"))
        return log_in(file, credentials, call);
    if (!json_text(file, "service_account_impersonation_url"))
        return error_set(&call->error, "it has no service_account_impersonation_url");
    return log_in(json_member(file, "source_credentials", json_type_object), credentials, call) < 0
               ? -1
               : impersonate(file, credentials, call);
}

/* By address, since looking its name up could take long on a machine that has none. */
static int from_metadata(struct credentials *credentials, struct call *call)
{
    if (text_is_true(text_from_environment("NO_GCE_CHECK")))
        return 0;
    AUTO_TOKEN_REQUEST struct token_request request = {"Google's metadata server"};
    strings_add(&request.headers, "metadata-flavor:Google");
    AUTO_FREE char *url =
        text_format("http://%s/computeMetadata/v1/instance/service-accounts/default/token",
                    FIRST_OF(text_from_environment("GCE_METADATA_HOST"), "169.254.169.254"));
    int found = token_request_from_metadata(&request, url, credentials, call);
    if (found <= 0)
        return found;
    credentials->of_machine = true;
    credentials_set(credentials, CREDENTIAL_ORIGIN, request.what);
    return token_request_read_token(&request, credentials, &call->error);
}

static int find(struct credentials *credentials, struct call *call)
{
    const char *named = text_from_environment("GOOGLE_APPLICATION_CREDENTIALS");
    AUTO_FREE char *directory =
        path_expand_home(FIRST_OF(text_from_environment("CLOUDSDK_CONFIG"), "~/.config/gcloud"));
    AUTO_FREE char *path =
        named ? text_copy(named) : path_join(directory, "application_default_credentials.json");
    AUTO_JSON struct json_object *file = json_load(path, &call->error);
    if (!file && !named && call->error.kind == ERROR_ABSENT) {
        credentials->fields[CREDENTIAL_ORIGIN] =
            text_format("$GOOGLE_APPLICATION_CREDENTIALS, %s or the metadata server", path);
        return from_metadata(credentials, call);
    }
    if (!file)
        return -1;
    credentials_set(credentials, CREDENTIAL_ORIGIN, path);
    return from_file(file, credentials, call) < 0 ? error_prefix(&call->error, "%s", path) : 0;
}

int google_resolve(const char *unused, struct credentials *credentials, struct call *call)
{
    (void)unused;
    int result = find(credentials, call);
    const char *project = text_from_environment("GOOGLE_CLOUD_QUOTA_PROJECT");
    if (project)
        credentials_set(credentials, CREDENTIAL_PROJECT, project);
    return result;
}
