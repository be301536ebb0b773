/*
 * What the agent tells the process that waits to become the script: variables to set, where to
 * start, and to go ahead. The same bytes, saved in the job's directory, serve later steps.
 */
#pragma once

#include "common/text.h"

struct launch {
    struct strings variables; /* NAME=VALUE */
    char *directory;          /* NULL: stay */
};

/* Sets NAME=VALUE, and lists NAME among those that a child job must not inherit. */
void launch_set(struct launch *launch, const char *name, const char *value);
const char *launch_get(const struct launch *launch, const char *name);
void launch_encode(const struct launch *launch, struct buffer *bytes);
/* Reads `fd` to its end. False unless it held a whole go-ahead. */
bool launch_read(int fd, struct launch *launch);
/* As above for the held script, which ignores signals meanwhile: it has no traps yet. */
bool launch_await(int fd, struct launch *launch);
void launch_free(struct launch *launch);
