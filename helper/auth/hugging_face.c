/* The user's token for the Hugging Face hub, from where huggingface_hub looks for it. */
#include "auth/sources.h"
#include "auth/token_request.h"
#include "common/path.h"

#include <errno.h>
#include <unistd.h>

static char *saved_token_path(void)
{
    AUTO_FREE char *in_cache =
        path_join(FIRST_OF(text_from_environment("XDG_CACHE_HOME"), "~/.cache"), "huggingface");
    AUTO_FREE char *in_home =
        path_join(FIRST_OF(text_from_environment("HF_HOME"), in_cache), "token");
    return path_expand_home(FIRST_OF(text_from_environment("HF_TOKEN_PATH"), in_home));
}

int hugging_face_resolve(const char *unused, struct credentials *credentials, struct call *call)
{
    (void)unused;
    static const char *const VARIABLES[] = {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"};
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++) {
        AUTO_FREE char *token = text_copy(text_from_environment(VARIABLES[i]));
        if (token && *text_trim(token)) {
            credentials_set(credentials, CREDENTIAL_TOKEN, text_trim(token));
            credentials->fields[CREDENTIAL_ORIGIN] = text_format("$%s", VARIABLES[i]);
            return 0;
        }
    }
    AUTO_FREE char *path = saved_token_path();
    bool is_absent = access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR);
    AUTO_FREE char *token = is_absent ? NULL : token_request_token_file(path, &call->error);
    credentials_set(credentials, CREDENTIAL_TOKEN, token);
    credentials->fields[CREDENTIAL_ORIGIN] =
        text_format("%s%s", credentials_exist(credentials) ? "" : "$HF_TOKEN or ", path);
    return token || is_absent ? 0 : -1;
}
