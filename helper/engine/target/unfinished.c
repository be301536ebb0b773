#include "engine/target/unfinished.h"

#include "common/path.h"
#include "engine/target/atomic_write.h"
#include "engine/transfer/parts.h"
#include "plan/url.h"

#include <stdio.h>
#include <string.h>

#define RANDOM_DIGITS 16

char *unfinished_session(const char *temporary)
{
    char fresh[RANDOM_DIGITS + 1];
    text_random(fresh, sizeof(fresh));
    struct buffer session = {0};
    buffer_add_format(&session, "%s ", fresh);
    url_add_encoded(&session, temporary, true);
    return session.data;
}

/*
 * The next command with this destination would use the present name too. So a file that a rerun
 * may take over gets a name of its own, once that has been noted and cannot be lost.
 */
char *unfinished_begin(struct item *item)
{
    if (!item->active->transfer->may_be_rerun)
        return unfinished_session(item->temporary);
    char fresh[RANDOM_DIGITS + 1];
    text_random(fresh, sizeof(fresh));
    AUTO_FREE char *parent = path_parent(item->temporary);
    AUTO_FREE char *name = atomic_write_temporary_path(parent, strtoull(fresh, NULL, 16));
    AUTO_FREE char *session = unfinished_session(name);
    parts_remember_session(item, session);
    if (!parts_are_noted(item) || rename(item->temporary, name) < 0)
        return NULL;
    text_replace(&item->temporary, text_copy(name));
    return text_copy(session);
}

char *unfinished_file(const char *session)
{
    const char *space = strchr(session, ' ');
    return space ? url_decode(space + 1) : NULL;
}

int unfinished_open(struct item *item, const char *session, struct error *error)
{
    AUTO_FREE char *begun = unfinished_file(session);
    return atomic_write_resume(item, begun, error);
}
