/* Whether this machine has what a mount needs. */
#pragma once

#include "common/error.h"

/* Returns the daemon's path, or NULL and what is missing. */
char *mount_support_find(struct error *error);
/* Also has the daemon start, which shows whether libfuse is there. */
int mount_support_try(struct error *error);
