/* A transfer's directories on a file system: made when needed, and made durable at the end. */
#pragma once

#include "engine/target/sync_batch.h"
#include "fs/mkdirs.h"

#include <errno.h>

struct target_tree {
    struct mkdirs directories;
    struct sync_batch batch;
    uint64_t salt; /* for the names of temporary files */
};

/* Some file systems keep no modes or times, or cannot sync a directory. */
static inline int unless_unsupported(int result)
{
    return result < 0 && (errno == EPERM || errno == ENOTSUP || errno == ENOSYS || errno == EINVAL)
               ? 0
               : result;
}

/* Sets `active->tree`, and resolves the links in the transfer's targets. */
void target_tree_open(struct active_transfer *active);
/* The directory `name` should get this mode and these times, if we are the ones to make it. */
void target_tree_expect_directory(struct active_transfer *active, const char *name,
                                  const struct stat *source);
bool target_tree_expects_directory(struct active_transfer *active, const char *name);
/* The directory `name` goes in place of a link, so it replaces one that the target has. */
void target_tree_expect_link_replaced(struct active_transfer *active, const char *name);
bool target_tree_is_local(const struct active_transfer *active);
/* Makes the item's directory if need be, and has it synced in the end. */
int target_tree_enter(const struct item *item, struct error *error);
/* Makes everything durable. */
void target_tree_finish(struct active_transfer *active);
void target_tree_free(struct target_tree *tree);
