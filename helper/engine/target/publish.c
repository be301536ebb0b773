#include "engine/target/publish.h"

#include "fs/same_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* A process that was killed just after the rename leaves a copy that its journal does not know. */
static bool is_own_copy(const struct item *item)
{
    const struct transfer *transfer = item->active->transfer;
    return (transfer->may_be_rerun ? transfer->is_rerun : transfer->hooks != NULL) &&
           same_file_is_at(item->entry.target, item->temporary);
}

static int give_new_name(const struct item *item)
{
    const char *target = item->entry.target;
    int result = renameat2(AT_FDCWD, item->temporary, AT_FDCWD, target, RENAME_NOREPLACE);
    /* NFS has no such rename. */
    if (result < 0 && errno == EINVAL && (result = link(item->temporary, target)) == 0)
        unlink(item->temporary);
    return result;
}

static int give_name(const struct item *item, struct error *error)
{
    const char *target = item->entry.target;
    if (item->is_shared || !item_may_replace(item)) {
        if (give_new_name(item) == 0)
            return 0;
        /* Some file systems can neither link nor rename on a condition. */
        if (errno != EEXIST && !item->is_shared)
            return error_system(error, "cannot write %s", target);
        if (item->is_shared && item_check_target(item, error) < 0)
            return -1;
        if (!item->is_shared && !is_own_copy(item))
            return error_set(error, "%s exists, and no-clobber forbids replacing it", target);
    }
    return rename(item->temporary, target) < 0 ? error_system(error, "cannot write %s", target) : 0;
}

void publish_item(struct item *item, int result)
{
    struct error error;
    if (result < 0)
        error_system(&error, "cannot write %s", item->entry.target);
    else if (item->active->run->abandoned)
        result = error_set_kind(&error, ERROR_CANCELLED, "interrupted");
    else if (!item->active->transfer->scratch)
        result = give_name(item, &error);
    if (result < 0)
        item_failed(item, &error);
    else
        item_landed(item);
}
