/* The order in which the AWS CLI looks for credentials. */
#include "auth/aws_services.h"
#include "auth/aws_sso.h"
#include "auth/sources.h"

#include <strings.h>

struct chain {
    struct aws_config config;
    const char *first_profile; /* its region and endpoints serve the whole chain */
    struct strings visited;
    struct call *call;
};

static const char *setting(const struct chain *chain, const char *profile, const char *key)
{
    return aws_config_get(&chain->config, "profile", profile, key);
}

static int take_keys(const char *id, const char *secret, const char *token, const char *origin,
                     struct credentials *credentials, struct error *error)
{
    if (!id)
        return 0;
    credentials_set(credentials, CREDENTIAL_ID, id);
    credentials_set(credentials, CREDENTIAL_SECRET, secret);
    credentials_set(credentials, CREDENTIAL_TOKEN, token);
    credentials_set(credentials, CREDENTIAL_ORIGIN, origin);
    return secret ? 0
                  : error_set(
                        error,
                        "%s has an access key id but no secret access key (AWS_SECRET_ACCESS_KEY)",
                        origin);
}

static int from_environment(struct credentials *credentials, struct error *error)
{
    const char *id = text_from_environment("AWS_ACCESS_KEY_ID");
    if (id)
        credentials->expires =
            credentials_parse_time(text_from_environment("AWS_CREDENTIAL_EXPIRATION"));
    return take_keys(id, text_from_environment("AWS_SECRET_ACCESS_KEY"),
                     FIRST_OF(text_from_environment("AWS_SECURITY_TOKEN"),
                              text_from_environment("AWS_SESSION_TOKEN")),
                     "the environment", credentials, error);
}

static int from_file(const struct chain *chain, const char *profile, bool credentials_file,
                     struct credentials *credentials)
{
    const struct aws_config *config = &chain->config;
    AUTO_FREE char *origin =
        text_format("the profile '%s' in %s", profile,
                    credentials_file ? config->credentials_path : config->config_path);
    return take_keys(
        aws_config_get_in(config, credentials_file, profile, "aws_access_key_id"),
        aws_config_get_in(config, credentials_file, profile, "aws_secret_access_key"),
        FIRST_OF(aws_config_get_in(config, credentials_file, profile, "aws_security_token"),
                 aws_config_get_in(config, credentials_file, profile, "aws_session_token")),
        origin, credentials, &chain->call->error);
}

static int from_web_identity(const struct chain *chain, const char *profile, bool uses_environment,
                             struct credentials *credentials)
{
    static const char *const NAMES[][2] = {
        {"AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file"},
        {"AWS_ROLE_ARN", "role_arn"},
        {"AWS_ROLE_SESSION_NAME", "role_session_name"}};
    const char *values[COUNT_OF(NAMES)];
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        values[i] = FIRST_OF(uses_environment ? text_from_environment(NAMES[i][0]) : NULL,
                             setting(chain, profile, NAMES[i][1]));
    if (!values[0])
        return 0;
    if (!values[1])
        return error_set(&chain->call->error,
                         "a web identity token needs AWS_ROLE_ARN or role_arn");
    struct aws_role role = {values[1], values[2], .web_identity_token_file = values[0]};
    return aws_assume_role(&chain->config, chain->first_profile, &role, credentials, chain->call);
}

/* All that a profile can say, except to assume a role with other credentials. */
static int from_profile_itself(const struct chain *chain, const char *profile,
                               bool uses_environment, struct credentials *credentials)
{
    struct error *error = &chain->call->error;
    int result = from_web_identity(chain, profile, uses_environment, credentials);
    if (result == 0 && !credentials_exist(credentials) &&
        (setting(chain, profile, "sso_account_id") || setting(chain, profile, "sso_role_name")))
        result = aws_ask_sso(&chain->config, profile, credentials, chain->call);
    if (result == 0 && !credentials_exist(credentials))
        result = from_file(chain, profile, true, credentials);
    if (result < 0 || credentials_exist(credentials))
        return result;
    if (setting(chain, profile, "login_session"))
        return error_set(
            error,
            "the AWS profile '%s' uses login_session, which is not supported; use a profile with "
            "credential_process = aws configure export-credentials --profile %s",
            profile, profile);
    const char *process = setting(chain, profile, "credential_process");
    return process ? aws_run_process(process, credentials, error)
                   : from_file(chain, profile, false, credentials);
}

static bool assumes_role(const struct chain *chain, const char *profile)
{
    return setting(chain, profile, "role_arn") &&
           !setting(chain, profile, "web_identity_token_file");
}

static int check_exists(const struct chain *chain, const char *profile)
{
    if (aws_config_has(&chain->config, "profile", profile))
        return 0;
    return error_set(&chain->call->error,
                     "the AWS profile '%s' is in neither %s, as [profile NAME], nor %s, as [NAME]",
                     profile, chain->config.config_path, chain->config.credentials_path);
}

static int from_role(struct chain *chain, const char *profile, struct credentials *credentials);

static int find_source(struct chain *chain, const char *profile, struct credentials *source)
{
    struct error *error = &chain->call->error;
    const char *other = setting(chain, profile, "source_profile");
    const char *named = setting(chain, profile, "credential_source");
    if (!other == !named)
        return error_set(error,
                         "the AWS profile '%s' needs either source_profile or credential_source",
                         profile);
    credentials_set(source, CREDENTIAL_ORIGIN, FIRST_OF(named, other));
    if (named && strcasecmp(named, "Environment") == 0)
        return from_environment(source, error);
    if (named && strcasecmp(named, "EcsContainer") == 0)
        return aws_ask_container(source, chain->call);
    if (named && strcasecmp(named, "Ec2InstanceMetadata") == 0)
        return aws_ask_instance(&chain->config, chain->first_profile, source, chain->call);
    if (named)
        return error_set(error, "the AWS profile '%s' has an unknown credential_source", profile);
    if (check_exists(chain, other) < 0)
        return -1;
    bool has_keys = setting(chain, other, "aws_access_key_id") != NULL;
    if (strings_contain(&chain->visited, other) && !(has_keys && text_equal(other, profile)))
        return error_set(error, "the AWS profiles from '%s' on name each other in a circle", other);
    return assumes_role(chain, other) && !has_keys
               ? from_role(chain, other, source)
               : from_profile_itself(chain, other, false, source);
}

static int from_role(struct chain *chain, const char *profile, struct credentials *credentials)
{
    if (setting(chain, profile, "mfa_serial"))
        return error_set(
            &chain->call->error,
            "the AWS profile '%s' has mfa_serial, and a job cannot ask for a code; submit with the "
            "keys from: aws configure export-credentials --format env --profile %s",
            profile, profile);
    strings_add(&chain->visited, profile);
    struct credentials source = {0};
    struct aws_role role = {setting(chain, profile, "role_arn"),
                            setting(chain, profile, "role_session_name"),
                            setting(chain, profile, "external_id"),
                            setting(chain, profile, "duration_seconds"), &source};
    int result = find_source(chain, profile, &source);
    if (result == 0 && !credentials_exist(&source))
        result = error_set(&chain->call->error,
                           "the source of the AWS profile '%s' has no credentials (%s)", profile,
                           source.fields[CREDENTIAL_ORIGIN]);
    if (result == 0)
        result =
            aws_assume_role(&chain->config, chain->first_profile, &role, credentials, chain->call);
    credentials_clear(&source);
    return result;
}

static int follow(struct chain *chain, bool uses_environment, struct credentials *credentials)
{
    const char *profile = chain->first_profile;
    if (!text_equal(profile, "default") && check_exists(chain, profile) < 0)
        return -1;
    int result = assumes_role(chain, profile)
                     ? from_role(chain, profile, credentials)
                     : from_profile_itself(chain, profile, uses_environment, credentials);
    if (result == 0 && !credentials_exist(credentials))
        result = aws_ask_container(credentials, chain->call);
    if (result < 0 || credentials_exist(credentials))
        return result;
    text_replace(&credentials->fields[CREDENTIAL_ORIGIN],
                 text_format("%sthe profile '%s' in %s or %s, or the instance metadata",
                             uses_environment ? "$AWS_ACCESS_KEY_ID, " : "", profile,
                             chain->config.credentials_path, chain->config.config_path));
    return aws_ask_instance(&chain->config, profile, credentials, chain->call);
}

/* A profile that a rule names stands before the environment; AWS_PROFILE does not. */
int aws_resolve(const char *profile, struct credentials *credentials, struct call *call)
{
    if (!*profile && text_from_environment("AWS_ACCESS_KEY_ID"))
        return from_environment(credentials, &call->error);
    struct chain chain = {.first_profile = aws_config_profile(*profile ? profile : NULL),
                          .call = call};
    int result = aws_config_load(&chain.config, &call->error) < 0
                     ? -1
                     : follow(&chain, !*profile, credentials);
    aws_config_free(&chain.config);
    strings_free(&chain.visited);
    return result;
}
