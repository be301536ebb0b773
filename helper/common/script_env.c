#include "common/script_env.h"

#include "common/plugin_protocol.h"
#include "common/io.h"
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

static char **find_variable(const struct launch *launch, const char *name)
{
    for (size_t i = 0; i < launch->variables.count; i++)
        if (text_starts(launch->variables.items[i], name) &&
            launch->variables.items[i][strlen(name)] == '=')
            return &launch->variables.items[i];
    return NULL;
}

const char *launch_get(const struct launch *launch, const char *name)
{
    char **pair = find_variable(launch, name);
    return pair ? *pair + strlen(name) + 1 : NULL;
}

void launch_set(struct launch *launch, const char *name, const char *value)
{
    char *pair = text_format("%s=%s", name, value);
    char **old = find_variable(launch, name);
    if (old) {
        text_replace(old, pair);
        return;
    }
    strings_take(&launch->variables, pair);
    char **names = find_variable(launch, OWN_NAMES_VARIABLE);
    /* Under `sstage run` in a staged job, that job's variables stay on the list. */
    const char *outer = text_from_environment(OWN_NAMES_VARIABLE);
    if (names)
        text_replace(names, text_format("%s,%s", *names, name));
    else
        strings_take(&launch->variables, text_format(OWN_NAMES_VARIABLE "=%s%s%s", outer ?: "",
                                                     outer ? "," : "", name));
}

static void add_item(struct buffer *bytes, char kind, const char *text)
{
    buffer_add_char(bytes, kind);
    buffer_add(bytes, text, strlen(text) + 1);
}

void launch_encode(const struct launch *launch, struct buffer *bytes)
{
    for (size_t i = 0; i < launch->variables.count; i++)
        add_item(bytes, ITEM_VARIABLE, launch->variables.items[i]);
    if (launch->directory)
        add_item(bytes, ITEM_DIRECTORY, launch->directory);
    add_item(bytes, ITEM_GO, "");
}

bool launch_read(int fd, struct launch *launch)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (io_read_all(fd, 16 * MIB, &bytes) < 0)
        return false;
    for (size_t at = 0; at < bytes.length; at += strlen(bytes.data + at) + 1) {
        const char *item = bytes.data + at;
        if (*item == ITEM_VARIABLE && strchr(item, '='))
            strings_add(&launch->variables, item + 1);
        else if (*item == ITEM_DIRECTORY)
            text_replace(&launch->directory, text_copy(item + 1));
        else
            return *item == ITEM_GO;
    }
    return false;
}

bool launch_await(int fd, struct launch *launch)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    bool go = launch_read(fd, launch);
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return go;
}

void launch_free(struct launch *launch)
{
    strings_free(&launch->variables);
    free(launch->directory);
    *launch = (struct launch){0};
}
