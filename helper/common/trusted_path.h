/* The checks that make a scratch root safe for root to work in. */
#pragma once

#include "common/error.h"

#include <stdbool.h>

/*
 * Opens the directory, after checking that nobody but root can write to it or to any directory on
 * the way, links included. With `create`, missing directories are made; without, they give
 * ERROR_ABSENT.
 */
int trusted_path_open(const char *path, bool create, struct error *error);
