/* Which hosts ~/.netrc names. libcurl reads the passwords, but cannot be told to skip `default`. */
#pragma once

#include <stdbool.h>

/* Whether there is an entry with a login and a password for the host, ahead of any `default`. */
bool netrc_names(const char *host);
