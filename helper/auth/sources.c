#include "auth/sources.h"

#include "auth/token_request.h"

#include <string.h>
#include <unistd.h>

static int token_file_resolve(const char *path, struct credentials *credentials, struct call *call)
{
    credentials->fields[CREDENTIAL_TOKEN] = token_request_token_file(path, &call->error);
    credentials_set(credentials, CREDENTIAL_ORIGIN, path);
    return credentials->fields[CREDENTIAL_TOKEN] ? 0 : -1;
}

static int token_env_resolve(const char *name, struct credentials *credentials, struct call *call)
{
    (void)call;
    credentials_set(credentials, CREDENTIAL_TOKEN, text_from_environment(name));
    credentials->fields[CREDENTIAL_ORIGIN] = text_format("$%s", name);
    return 0;
}

static const struct source {
    const char *kind;
    int (*resolve)(const char *detail, struct credentials *credentials, struct call *call);
    const char *variables; /* how the names start that choose whose credentials they are */
} SOURCES[] = {
    {"aws:", aws_resolve,
     "AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN AWS_PROFILE AWS_DEFAULT_PROFILE AWS_CONFIG_FILE "
     "AWS_SHARED_CREDENTIALS_FILE AWS_ROLE_ARN AWS_WEB_IDENTITY_TOKEN_FILE"},
    {"google:", google_resolve,
     "GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_QUOTA_PROJECT CLOUDSDK_CONFIG"},
    {"azure:", azure_resolve, "AZURE_"},
    {"azureml:", azureml_resolve, "AZURE_"},
    {"hugging-face:", hugging_face_resolve, "HF_TOKEN HUGGING_FACE_HUB_TOKEN HF_HOME"},
    {"token-file:", token_file_resolve, ""},
    {"token-env:", token_env_resolve, NULL},
};

static const struct source *find_source(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(SOURCES); i++)
        if (text_starts(name, SOURCES[i].kind))
            return &SOURCES[i];
    return NULL;
}

int sources_resolve(const char *name, struct credentials *credentials, struct call *call)
{
    const struct source *source = find_source(name);
    if (!source)
        return error_set(&call->error, "unknown kind of identity '%s'", name);
    return source->resolve(name + strlen(source->kind), credentials, call);
}

uint64_t sources_environment(const char *name)
{
    const struct source *source = find_source(name);
    AUTO_STRINGS struct strings starts = {0};
    if (source)
        strings_split(&starts, source->variables ? source->variables : name + strlen(source->kind),
                      " ");
    uint64_t sum = 0;
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < starts.count; i++)
            if (text_starts(*variable, starts.items[i]))
                sum += text_hash(*variable, strlen(*variable), 0);
    return sum;
}
