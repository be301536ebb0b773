#include "auth/aws_sso.h"

#include "auth/aws_endpoint.h"
#include "auth/token_request.h"
#include "common/clock.h"
#include "common/path.h"
#include "common/units.h"
#include "net/checksum.h"
#include "plan/url.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The token need only outlast one request, and the difference between two clocks. */
#define RENEWAL_MARGIN 300.0
#define UNIQUE_DIGITS 16
#define LOG_IN "run: aws sso login --profile %s"

struct session {
    const struct aws_config *config;
    const char *profile;
    const char *region;
    const char *cache_path;
};

static char *cache_path(const char *cache_key)
{
    AUTO_BUFFER struct buffer name = {0};
    buffer_add_text(&name, "~/.aws/sso/cache/");
    buffer_add_hex(&name, checksum_of(CHECKSUM_SHA1, cache_key, strlen(cache_key)).bytes,
                   checksum_size(CHECKSUM_SHA1));
    buffer_add_text(&name, ".json");
    return path_expand_home(name.data);
}

static double seconds_left(struct json_object *cached)
{
    return json_text(cached, "accessToken")
               ? credentials_parse_time(json_text(cached, "expiresAt")) - clock_wall()
               : 0;
}

/*
 * The new refresh token replaces the old for the AWS CLI too, and other jobs may be saving theirs.
 * If it cannot be saved, this job still has its token.
 */
static void save(const char *path, struct json_object *cached)
{
    char unique[UNIQUE_DIGITS + 1];
    text_random(unique, sizeof(unique));
    AUTO_FREE char *own = text_format("%s.%s", path, unique);
    struct error ignored;
    if (json_save(own, cached, &ignored) == 0 && rename(own, path) < 0)
        unlink(own);
}

static int renew(const struct session *session, struct json_object *cached, struct call *call)
{
    static const char *const FIELDS[] = {"clientId", "clientSecret", "refreshToken"};
    AUTO_JSON struct json_object *question = json_object_new_object();
    json_set_text(question, "grantType", "refresh_token");
    for (size_t i = 0; i < COUNT_OF(FIELDS); i++) {
        if (!json_text(cached, FIELDS[i]))
            return error_set(&call->error, "it has no %s", FIELDS[i]);
        json_set_text(question, FIELDS[i], json_text(cached, FIELDS[i]));
    }
    AUTO_TOKEN_REQUEST struct token_request request = {
        "AWS SSO", .ca_bundle = aws_config_ca_bundle(session->config, session->profile, "sso"),
        .body = json_line(question)};
    strings_add(&request.headers, "content-type:application/json");
    AUTO_FREE char *base =
        aws_endpoint_url(session->config, session->profile, "sso_oidc", "oidc", session->region);
    AUTO_FREE char *url = text_format("%s/token", base);
    if (token_request_send(&request, url, call) < 0)
        return -1;
    if (!json_text(request.json, "accessToken"))
        return error_set(&call->error, "AWS SSO gave no access token");
    double expires = clock_wall() + (double)json_number(request.json, "expiresIn");
    json_set_text(cached, "accessToken", json_text(request.json, "accessToken"));
    json_set_text(cached, "expiresAt", units_timestamp(expires).text);
    json_set_text(cached, "refreshToken", json_text(request.json, "refreshToken"));
    save(session->cache_path, cached);
    return 0;
}

static char *find_token(const struct session *session, struct call *call)
{
    struct error ignored;
    AUTO_JSON struct json_object *cached = json_load(session->cache_path, &ignored);
    if (seconds_left(cached) > RENEWAL_MARGIN || renew(session, cached, call) == 0)
        return text_copy(json_text(cached, "accessToken"));
    /* It may have a little time left, or another job may have just used the refresh token. */
    AUTO_JSON struct json_object *latest = json_load(session->cache_path, &ignored);
    if (seconds_left(latest) > 0)
        return text_copy(json_text(latest, "accessToken"));
    if (json_text(cached, "refreshToken"))
        error_prefix(&call->error, "cannot renew the SSO session");
    else
        error_set(&call->error, "the SSO session has expired or is missing");
    error_append(&call->error, "; " LOG_IN, session->profile);
    return NULL;
}

static int ask_portal(const struct session *session, const char *account, const char *role,
                      struct credentials *credentials, struct call *call)
{
    AUTO_FREE char *token = find_token(session, call);
    if (!token)
        return -1;
    AUTO_TOKEN_REQUEST struct token_request request = {
        "AWS SSO", .ca_bundle = aws_config_ca_bundle(session->config, session->profile, "sso")};
    strings_take(&request.headers, text_format("x-amz-sso_bearer_token:%s", token));
    AUTO_FREE char *base =
        aws_endpoint_url(session->config, session->profile, "sso", "portal.sso", session->region);
    AUTO_FREE char *role_field = url_parameter("role_name", role);
    AUTO_FREE char *account_field = url_parameter("account_id", account);
    AUTO_FREE char *url =
        text_format("%s/federation/credentials?%s&%s", base, role_field, account_field);
    if (token_request_send(&request, url, call) < 0)
        return request.response.status == 401
                   ? error_append(&call->error, "; " LOG_IN, session->profile)
                   : -1;
    struct json_object *given = json_member(request.json, "roleCredentials", json_type_object);
    credentials_set(credentials, CREDENTIAL_ID, json_text(given, "accessKeyId"));
    credentials_set(credentials, CREDENTIAL_SECRET, json_text(given, "secretAccessKey"));
    credentials_set(credentials, CREDENTIAL_TOKEN, json_text(given, "sessionToken"));
    credentials_set(credentials, CREDENTIAL_ORIGIN, "AWS SSO");
    credentials->expires = (double)json_number(given, "expiration") / 1000;
    bool whole = credentials->fields[CREDENTIAL_ID] && credentials->fields[CREDENTIAL_SECRET];
    return whole ? 0 : error_set(&call->error, "AWS SSO gave no credentials");
}

int aws_ask_sso(const struct aws_config *config, const char *profile,
                struct credentials *credentials, struct call *call)
{
    const char *name = aws_config_get(config, "profile", profile, "sso_session");
    const char *region = aws_config_get(config, name ? "sso-session" : "profile",
                                        name ? name : profile, "sso_region");
    const char *account = aws_config_get(config, "profile", profile, "sso_account_id");
    const char *role = aws_config_get(config, "profile", profile, "sso_role_name");
    const char *cache_key =
        FIRST_OF(name, aws_config_get(config, "profile", profile, "sso_start_url"));
    if (!region || !account || !role || !cache_key)
        return error_set(&call->error,
                         "the AWS profile '%s' lacks one of sso_region, sso_account_id, "
                         "sso_role_name and sso_session",
                         profile);
    AUTO_FREE char *path = cache_path(cache_key);
    return ask_portal(&(struct session){config, profile, region, path}, account, role, credentials,
                      call);
}
