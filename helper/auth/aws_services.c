#include "auth/aws_services.h"

#include "auth/aws_endpoint.h"
#include "auth/sigv4.h"
#include "auth/token_request.h"
#include "common/clock.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/process.h"
#include "common/units.h"
#include "net/checksum.h"
#include "net/xml.h"
#include "plan/url.h"

#include <string.h>
#include <unistd.h>

#define PROCESS_TIMEOUT 120.0
#define INSTANCE_ROLES "/latest/meta-data/iam/security-credentials/"

static void sign_form(struct token_request *request, const char *url, const char *region,
                      const struct credentials *source)
{
    AUTO_FREE char *body = strings_join(&request->form, "&");
    AUTO_BUFFER struct buffer hash = {0};
    buffer_add_hex(&hash, checksum_of(CHECKSUM_SHA256, body, strlen(body)).bytes,
                   checksum_size(CHECKSUM_SHA256));
    const char *host = strstr(url, "://") + strlen("://");
    int length = (int)strcspn(host, "/");
    AUTO_HEADER_LIST struct header_list headers = {0};
    header_list_take(&headers, text_format("host:%.*s", length, host));
    sigv4_sign(&(struct sigv4_request){"POST", host + length, hash.data, "sts", region, time(NULL)},
               source, &headers);
    strings_append(&request->headers, &(struct strings){headers.lines, headers.count});
}

static void read_sts_element(void *context, const char *path, const char *text)
{
    if (strstr(path, "/Credentials/"))
        json_set_text(context, path_name(path), text);
}

int aws_assume_role(const struct aws_config *config, const char *profile,
                    const struct aws_role *role, struct credentials *credentials, struct call *call)
{
    AUTO_TOKEN_REQUEST struct token_request request = {
        "STS", .ca_bundle = aws_config_ca_bundle(config, profile, "sts")};
    if (aws_config_check_endpoint(config, profile, "sts", &call->error) < 0)
        return -1;
    AUTO_FREE char *token = NULL;
    if (!role->source &&
        !(token = token_request_token_file(role->web_identity_token_file, &call->error)))
        return -1;
    AUTO_FREE char *session = text_format("sstage-%lld", (long long)time(NULL));
    token_request_add_field(&request, "Action", token ? "AssumeRoleWithWebIdentity" : "AssumeRole");
    token_request_add_field(&request, "Version", "2011-06-15");
    token_request_add_field(&request, "RoleArn", role->arn);
    token_request_add_field(&request, "RoleSessionName", FIRST_OF(role->session_name, session));
    token_request_add_field(&request, "ExternalId", role->external_id);
    token_request_add_field(&request, "DurationSeconds", role->duration);
    token_request_add_field(&request, "WebIdentityToken", token);
    const char *region = FIRST_OF(aws_config_region(config, profile), "us-east-1");
    AUTO_FREE char *base = aws_endpoint_url(config, profile, "sts", "sts", region);
    AUTO_FREE char *url = text_format("%s/", base);
    if (!strstr(url, "://"))
        return error_set(&call->error, "the endpoint for STS is no URL");
    if (role->source)
        sign_form(&request, url, region, role->source);
    AUTO_JSON struct json_object *answer = json_object_new_object();
    if (token_request_send(&request, url, call) < 0 ||
        xml_visit(&request.response.body, read_sts_element, answer, &call->error) < 0 ||
        credentials_from_aws_json(answer, credentials, &call->error) < 0)
        return error_prefix(&call->error, "cannot assume the role %s", role->arn);
    text_replace(&credentials->fields[CREDENTIAL_ORIGIN], text_format("the role %s", role->arn));
    return 0;
}

int aws_run_process(const char *command_line, struct credentials *credentials, struct error *error)
{
    AUTO_STRINGS struct strings words = {0};
    strings_split_words(&words, command_line);
    if (words.count == 0)
        return error_set(error, "credential_process is empty");
    AUTO_BUFFER struct buffer output = {0};
    AUTO_STRINGS struct strings environment = {0};
    for (char **variable = environ; *variable; variable++)
        strings_add(&environment,
                    *variable + (text_starts(*variable, HELD_PREFIX) ? strlen(HELD_PREFIX) : 0));
    struct command command = {.argv = words.items,
                              .environment = environment.items,
                              .shows_errors = true,
                              .deadline = clock_monotonic() + PROCESS_TIMEOUT,
                              .output_limit = MIB};
    int status = process_run(&command, &output, error);
    if (status > 0)
        error_set(error, "%s exited with status %d", words.items[0], status);
    AUTO_JSON struct json_object *json =
        status == 0 ? json_parse(buffer_text(&output), "its output", error) : NULL;
    if (json && json_number(json, "Version") != 1)
        error_set(error, "its output has no \"Version\": 1");
    if (json_number(json, "Version") != 1 ||
        credentials_from_aws_json(json, credentials, error) < 0)
        return error_prefix(error, "credential_process");
    credentials_set(credentials, CREDENTIAL_ORIGIN, "credential_process");
    return 0;
}

/* The token would cross the network in the clear to any other host. */
static bool may_be_plain(const char *url)
{
    static const char *const HOSTS[] = {"localhost", "[::1]", "169.254.170.2", "169.254.170.23",
                                        "[fd00:ec2::23]"};
    AUTO_FREE char *host = url_host(url);
    for (size_t i = 0; i < COUNT_OF(HOSTS); i++)
        if (text_equal(host, HOSTS[i]))
            return true;
    return host && text_starts(host, "127.") && text_made_of(host, DIGITS ".");
}

int aws_ask_container(struct credentials *credentials, struct call *call)
{
    const char *relative = text_from_environment("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    AUTO_FREE char *url =
        relative ? text_format("http://169.254.170.2%s", relative)
                 : text_copy(text_from_environment("AWS_CONTAINER_CREDENTIALS_FULL_URI"));
    if (!url)
        return 0;
    if (!text_starts(url, "https://") && !may_be_plain(url))
        return error_set(&call->error,
                         "AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, or name this machine");
    const char *token_file = text_from_environment("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    AUTO_FREE char *token =
        token_file ? token_request_token_file(token_file, &call->error)
                   : text_copy(text_from_environment("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    AUTO_TOKEN_REQUEST struct token_request request = {"the container's credential service",
                                                       .reach = REACH_LOCAL};
    if (token)
        strings_take(&request.headers, text_format("authorization:%s", token));
    credentials_set(credentials, CREDENTIAL_ORIGIN, request.what);
    if ((token_file && !token) || token_request_send(&request, url, call) < 0)
        return -1;
    return credentials_from_aws_json(request.json, credentials, &call->error);
}

static int ask_instance(struct token_request *request, const char *base, const char *path,
                        const char *name, struct call *call)
{
    AUTO_FREE char *url =
        text_format("%.*s%s%s", (int)(strlen(base) - text_ends(base, "/")), base, path, name);
    return token_request_send(request, url, call);
}

int aws_ask_instance(const struct aws_config *config, const char *profile,
                     struct credentials *credentials, struct call *call)
{
    if (text_is_true(text_from_environment("AWS_EC2_METADATA_DISABLED")))
        return 0;
    const char *base =
        FIRST_OF(text_from_environment("AWS_EC2_METADATA_SERVICE_ENDPOINT"),
                 aws_config_get(config, "profile", profile, "ec2_metadata_service_endpoint"),
                 "http://169.254.169.254");
    AUTO_TOKEN_REQUEST struct token_request session = {"the instance metadata service", "PUT",
                                                       REACH_METADATA};
    AUTO_TOKEN_REQUEST struct token_request request = {session.what, .reach = REACH_LOCAL};
    strings_add(&session.headers, "x-aws-ec2-metadata-token-ttl-seconds:21600");
    bool has_session = ask_instance(&session, base, "/latest/api/token", "", call) == 0;
    long status = session.response.status;
    bool is_version_1 =
        (status == 403 || status == 404 || status == 405) &&
        !text_is_true(
            FIRST_OF(text_from_environment("AWS_EC2_METADATA_V1_DISABLED"),
                     aws_config_get(config, "profile", profile, "ec2_metadata_v1_disabled")));
    if (has_session)
        strings_take(&request.headers, text_format("x-aws-ec2-metadata-token:%s",
                                                   buffer_text(&session.response.body)));
    else if (!is_version_1)
        return token_request_unless_absent(&session, credentials, call);
    if (ask_instance(&request, base, INSTANCE_ROLES, "", call) < 0)
        return token_request_unless_absent(&request, credentials, call);
    const char *roles = buffer_text(&request.response.body);
    AUTO_FREE char *role = text_slice(roles, strcspn(roles, "\r\n"));
    if (!text_made_of(role, ALPHANUMERICS "+=,.@_-"))
        return 0;
    if (ask_instance(&request, base, INSTANCE_ROLES, role, call) < 0)
        return -1;
    /* A role that EC2 cannot assume is reported with status 200. */
    const char *code = FIRST_OF(json_text(request.json, "Code"), "Success");
    if (!text_equal(code, "Success"))
        return error_set(&call->error, "%s answered %.100s for the role %s: %.300s", request.what,
                         code, role, FIRST_OF(json_text(request.json, "Message"), "no reason"));
    credentials->of_machine = true;
    text_replace(&credentials->fields[CREDENTIAL_ORIGIN],
                 text_format("the instance role %s", role));
    return credentials_from_aws_json(request.json, credentials, &call->error);
}
