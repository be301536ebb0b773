#include "common/script_env.h"

#include "common/io.h"
#include "common/plugin_protocol.h"
#include "common/units.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Each item is one of these letters, its text and a NUL. */
enum {
    ITEM_VARIABLE = 'V',
    ITEM_DIRECTORY = 'D',
    ITEM_GO = 'G',
};

static char **find_variable(const struct script_env *script_env, const char *name)
{
    for (size_t i = 0; i < script_env->variables.count; i++)
        if (text_starts(script_env->variables.items[i], name) &&
            script_env->variables.items[i][strlen(name)] == '=')
            return &script_env->variables.items[i];
    return NULL;
}

const char *script_env_get(const struct script_env *script_env, const char *name)
{
    char **pair = find_variable(script_env, name);
    return pair ? *pair + strlen(name) + 1 : NULL;
}

void script_env_set(struct script_env *script_env, const char *name, const char *value)
{
    char *pair = text_format("%s=%s", name, value);
    char **old = find_variable(script_env, name);
    if (old) {
        text_replace(old, pair);
        return;
    }
    strings_take(&script_env->variables, pair);
    char **names = find_variable(script_env, OWN_NAMES_VARIABLE);
    /* Under `sstage run` in a staged job, that job's variables stay on the list. */
    const char *outer = text_from_environment(OWN_NAMES_VARIABLE);
    if (names)
        text_replace(names, text_format("%s,%s", *names, name));
    else
        strings_take(&script_env->variables, text_format(OWN_NAMES_VARIABLE "=%s%s%s", outer ?: "",
                                                         outer ? "," : "", name));
}

static void add_item(struct buffer *bytes, char kind, const char *text)
{
    buffer_add_char(bytes, kind);
    buffer_add(bytes, text, strlen(text) + 1);
}

void script_env_encode(const struct script_env *script_env, struct buffer *bytes)
{
    for (size_t i = 0; i < script_env->variables.count; i++)
        add_item(bytes, ITEM_VARIABLE, script_env->variables.items[i]);
    if (script_env->directory)
        add_item(bytes, ITEM_DIRECTORY, script_env->directory);
    add_item(bytes, ITEM_GO, "");
}

bool script_env_read(int fd, struct script_env *script_env)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (io_read_all(fd, 16 * MIB, &bytes) < 0)
        return false;
    for (size_t at = 0; at < bytes.length; at += strlen(bytes.data + at) + 1) {
        const char *item = bytes.data + at;
        if (*item == ITEM_VARIABLE && strchr(item, '='))
            strings_add(&script_env->variables, item + 1);
        else if (*item == ITEM_DIRECTORY)
            text_replace(&script_env->directory, text_copy(item + 1));
        else
            return *item == ITEM_GO;
    }
    return false;
}

bool script_env_await(int fd, struct script_env *script_env)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    bool go = script_env_read(fd, script_env);
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return go;
}

void script_env_free(struct script_env *script_env)
{
    strings_free(&script_env->variables);
    free(script_env->directory);
    *script_env = (struct script_env){0};
}
