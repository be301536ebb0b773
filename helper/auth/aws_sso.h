/* IAM Identity Center: a role's credentials for the session that `aws sso login` has left. */
#pragma once

#include "auth/credentials.h"
#include "config/aws_config.h"
#include "net/http.h"

int aws_ask_sso(const struct aws_config *config, const char *profile,
                struct credentials *credentials, struct call *call);
