/*
 * What the agent tells the process that waits to become the script: variables to set, where to
 * start, and to go ahead. The same bytes, saved in the job's directory, serve later steps.
 */
#pragma once

#include "common/text.h"

struct script_env {
    struct strings variables; /* NAME=VALUE */
    char *directory;          /* NULL: stay */
};

/* Sets NAME=VALUE, and lists NAME among those that a child job must not inherit. */
void script_env_set(struct script_env *script_env, const char *name, const char *value);
const char *script_env_get(const struct script_env *script_env, const char *name);
void script_env_encode(const struct script_env *script_env, struct buffer *bytes);
/* Reads `fd` to its end. False unless it held a whole go-ahead. */
bool script_env_read(int fd, struct script_env *script_env);
/* As above for the held script, which ignores signals meanwhile: it has no traps yet. */
bool script_env_await(int fd, struct script_env *script_env);
void script_env_free(struct script_env *script_env);
